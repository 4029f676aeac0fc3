{{ heading }}
 *
 * Either include this file in one source file, or compile it by itself and declare its functions with
 *
 *     #define FOREST_DECLARATIONS_ONLY
 *     #include "{{ name }}.c"
 */
{{ declarations }}

#ifndef FOREST_DECLARATIONS_ONLY

#include <float.h>
#include <math.h> /* For its macros alone. */

/* The answers are exact only if every operation is rounded once, to its own type, as it is written. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__) || defined(_M_FP_FAST)
#error "Compile this model without -ffast-math and its relatives, which change its answers."
#endif
#if FLT_EVAL_METHOD != 0 && FLT_EVAL_METHOD != 16 && FLT_EVAL_METHOD != 32
#error "Excess precision changes this model's answers. On 32-bit x86, use -msse2 -mfpmath=sse."
#endif
{% if needs_double %}
#if DBL_MANT_DIG != 53
#error "This model needs a 64-bit double."
#endif
{% endif %}

{% if hashing %}
{{ hashing }}

{% endif %}
{{ definitions }}

#endif
