// Values to bins, as `binning.py` defines them.
//
// The bins are kept twice. Finding which features vary reads whole rows, and a histogram reads one column.

// An item is 32 cells of a block of rows.
KERNEL(bin_rows, 1) {
    const long long cell = item * WARP + lane(), row = cell / job.n_features, column = cell % job.n_features;
    if (row >= job.block_rows) return;
    const double x = job.has_doubles ? ((const double*)job.rows)[cell] : ((const float*)job.rows)[cell];
    const Feature& feature = job.features[column];
    int bin = 0;
    if (x != x) bin = MISSING_BIN;
    else if (feature.nominal >= 0) bin = job.category_bins[feature.first_category + (int)x];
    else
        for (int step = N_RANKS / 2; step; step /= 2)
            bin += x > job.edges[column * N_RANKS + bin + step - 1] ? step : 0;
    const long long place = job.places[job.first_row + row];
    job.table[place * job.row_bytes + column] = job.columns[column * job.n_rows + place] = (unsigned char)bin;
}
