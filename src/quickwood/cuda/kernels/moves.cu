// What moves values into, within and out of a composite's working rows, with a thread for each value.
//
// `programs.py` puts the types source_t, read_t and target_t before this text. Rows that are written are
// `row_width` values apart, and the first `width` of each are written.

// Copies chosen columns, rounding them to read_t on the way. Strides are in bytes.
extern "C" __global__ void gather_columns(const long long* columns, const char* rows, long long row_stride,
                                          long long column_stride, long long count, long long width,
                                          target_t* out, long long row_width) {
    const long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count) return;
    const long long row = at / width, slot = at % width;
    const source_t cell = *(const source_t*)(rows + row * row_stride + columns[slot] * column_stride);
    out[row * row_width + slot] = (target_t)(read_t)cell;
}

// Puts one forest's result into wider rows.
extern "C" __global__ void deliver(const source_t* result, long long count, long long width, target_t* rows,
                                   long long row_width) {
    const long long at = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (at >= count) return;
    rows[at / width * row_width + at % width] = (target_t)result[at];
}
