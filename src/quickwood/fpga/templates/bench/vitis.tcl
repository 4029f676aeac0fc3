# Simulates and synthesises {{ name }}_axis, and packages it as IP. Run it in this folder:
#     vitis-run --mode hls --tcl build.tcl
set part xcvu9p-flga2104-2-i
set period 5

open_project -reset build
set_top {{ name }}_axis
add_files rtl/{{ name }}_axis.cpp
foreach file { {{- name }}_tb.cpp stimulus.txt expected.txt} {
    add_files -tb tb/$file
}
open_solution -reset solution -flow_target vivado
set_part $part
create_clock -period $period

csim_design
csynth_design
export_design -format ip_catalog
exit
