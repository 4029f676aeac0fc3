package quickwood.spark;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.spark.unsafe.Platform.*;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Some columns of Spark's rows, in Arrow's C data interface, which a model reads as it would in Python.
 * Spark does not ship Arrow's own classes for that interface.
 */
final class ArrowBatch implements AutoCloseable {
    /** A column for the model: its name there, its format in Arrow's letters, and its place in Spark's rows. */
    record Input(String name, String format, int ordinal) implements Serializable {}

    private static final long UNRELEASED = 1; // In place of a callback, which the model never calls.

    private final List<Long> allocated = new ArrayList<>();

    /** Returns the address of an ArrowSchema. */
    long schemaOf(List<Input> inputs) {
        long[] fields = inputs.stream().mapToLong(input -> schema(input.format(), input.name())).toArray();
        return schema("+s", "", fields);
    }

    /** Returns the address of an ArrowArray. */
    long arrayOf(List<Input> inputs, List<InternalRow> rows) {
        long[] columns = inputs.stream().mapToLong(input -> column(input, rows)).toArray();
        return words(rows.size(), 0, 0, 1, columns.length, words(0), words(columns), 0, UNRELEASED, 0);
    }

    @Override
    public void close() {
        for (long address : allocated) freeMemory(address);
    }

    private long schema(String format, String name, long... children) {
        return words(text(format), text(name), 0, 0, children.length, words(children), 0, UNRELEASED, 0);
    }

    private long column(Input input, List<InternalRow> rows) {
        int nRows = rows.size(), ordinal = input.ordinal(), nNulls = 0;
        char format = input.format().charAt(0);
        if (format == 'n') return words(nRows, nRows, 0, 0, 0, 0, 0, 0, UNRELEASED, 0);

        long known = zeros(nRows / 8 + 1), data = zeros(8L * (nRows + 1));
        for (int at = 0; at < nRows; at++) {
            InternalRow row = rows.get(at);
            if (row.isNullAt(ordinal)) {
                nNulls++;
                continue;
            }
            setBit(known, at);
            switch (format) {
                case 'f' -> putFloat(null, data + 4L * at, row.getFloat(ordinal));
                case 'g' -> putDouble(null, data + 8L * at, row.getDouble(ordinal));
                case 'c' -> putByte(null, data + at, row.getByte(ordinal));
                case 's' -> putShort(null, data + 2L * at, row.getShort(ordinal));
                case 'i' -> putInt(null, data + 4L * at, row.getInt(ordinal));
                case 'l' -> putLong(null, data + 8L * at, row.getLong(ordinal));
                case 'U' -> putLong(null, data + 8L * (at + 1), row.getUTF8String(ordinal).numBytes());
                case 'b' -> {
                    if (row.getBoolean(ordinal)) setBit(data, at);
                }
                default -> throw new IllegalArgumentException("Spark has no column of the format " + format);
            }
        }
        long[] buffers = format == 'U' ? new long[] {known, data, texts(rows, ordinal, data)} : new long[] {known, data};
        return words(nRows, nNulls, 0, buffers.length, 0, words(buffers), 0, 0, UNRELEASED, 0);
    }

    /** Returns a column's texts end to end. {@code offsets} comes with a zero and then their lengths. */
    private long texts(List<InternalRow> rows, int ordinal, long offsets) {
        long nBytes = 0;
        for (int at = 1; at <= rows.size(); at++) {
            nBytes += getLong(null, offsets + 8L * at);
            putLong(null, offsets + 8L * at, nBytes);
        }
        long bytes = zeros(nBytes);
        for (int at = 0; at < rows.size(); at++) {
            if (rows.get(at).isNullAt(ordinal)) continue;
            UTF8String cell = rows.get(at).getUTF8String(ordinal);
            cell.writeToMemory(null, bytes + getLong(null, offsets + 8L * at));
        }
        return bytes;
    }

    private static void setBit(long bits, int at) {
        putByte(null, bits + at / 8, (byte) (getByte(null, bits + at / 8) | 1 << at % 8));
    }

    private long text(String text) {
        byte[] bytes = text.getBytes(UTF_8);
        long address = zeros(bytes.length + 1);
        copyMemory(bytes, BYTE_ARRAY_OFFSET, null, address, bytes.length);
        return address;
    }

    /**
     * Returns the address of these words. Each member of the interface's structs is one.
     *
     * <p>ArrowSchema: format, name, metadata, flags, n_children, children, dictionary, release, private_data.
     * ArrowArray: length, null_count, offset, n_buffers, n_children, buffers, children, dictionary, release,
     * private_data.
     */
    private long words(long... members) {
        long address = zeros(8L * members.length);
        copyMemory(members, LONG_ARRAY_OFFSET, null, address, 8L * members.length);
        return address;
    }

    private long zeros(long nBytes) {
        long address = allocateMemory(Math.max(nBytes, 1));
        allocated.add(address);
        setMemory(address, (byte) 0, nBytes);
        return address;
    }
}
