package quickwood.spark;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.catalyst.expressions.JoinedRow;
import org.apache.spark.sql.catalyst.expressions.UnsafeRow;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.unsafe.types.UTF8String;
import org.apache.spark.util.TaskCompletionListener;
import quickwood.Description;
import quickwood.InputException;
import quickwood.LoadException;
import quickwood.Model;
import quickwood.Predictions;

/**
 * Adds a model's results to the rows of a partition: its labels or its outputs, and then its probabilities or
 * an outlier's score. The rows stay in Spark's own form, so no other cell is converted.
 */
public final class Scoring implements FlatMapFunction<Iterator<InternalRow>, InternalRow> {
    private static final long serialVersionUID = 1;
    private static final int BATCH_ROWS = 1024, BATCH_BYTES = 1 << 22;

    private final ArrayList<ArrowBatch.Input> inputs = new ArrayList<>();
    private String modelName, driverJar;

    /** Executors find the model by its name, and the driver reads it from the jar at this path. */
    public void setModel(String name, String jar) {
        modelName = name;
        driverJar = jar;
    }

    public void addInput(String name, String format, int ordinal) {
        inputs.add(new ArrowBatch.Input(name, format, ordinal));
    }

    /** Returns why the driver cannot load the model, or null. */
    public String loadFailure() {
        try {
            Model.load(Path.of(driverJar)).close();
            return null;
        } catch (LoadException failure) {
            return failure.getMessage();
        }
    }

    /** Returns why the model would refuse any rows of these types, or null. */
    public String refusal() {
        try (Model model = Model.load(Path.of(driverJar))) {
            predict(model, List.of());
            return null;
        } catch (IllegalArgumentException refusal) {
            return refusal.getMessage();
        }
    }

    /** {@code schema} has the columns of the query, and then the results. */
    public BaseRelation relation(SQLContext context, QueryExecution query, StructType schema) {
        return new ScoredRelation(context, query, schema, this);
    }

    @Override
    public Iterator<InternalRow> call(Iterator<InternalRow> rows) {
        if (!rows.hasNext()) return rows;
        Model model = loadOnExecutor();
        TaskContext.get().addTaskCompletionListener((TaskCompletionListener) task -> model.close());
        return new ScoredRows(model, rows);
    }

    // These two throw only Java's own exceptions. Spark's driver would report the jar's as "UnknownReason".

    private Model loadOnExecutor() {
        try {
            return Model.load(modelName, Thread.currentThread().getContextClassLoader());
        } catch (LoadException failure) {
            throw new IllegalStateException(failure.getMessage());
        }
    }

    private Predictions predict(Model model, List<InternalRow> rows) {
        try (ArrowBatch batch = new ArrowBatch()) {
            return model.predictArrow(batch.schemaOf(inputs), batch.arrayOf(inputs, rows));
        } catch (InputException refusal) {
            throw new IllegalArgumentException(refusal.getMessage());
        }
    }

    private final class ScoredRows implements Iterator<InternalRow> {
        private final Model model;
        private final Iterator<InternalRow> source;
        private final List<InternalRow> batch = new ArrayList<>();
        private final int nLabels, nNumbers;
        private final boolean givesOutputs;
        private Predictions predictions;
        private double[] numbers;
        private int next;

        ScoredRows(Model model, Iterator<InternalRow> source) {
            this.model = model;
            this.source = source;
            Description description = model.description();
            givesOutputs = description.task() != Description.Task.CLASSIFIER;
            nLabels = description.classes().size();
            nNumbers = givesOutputs ? description.nOutputs() : description.nProbabilities();
        }

        @Override
        public boolean hasNext() {
            return next < batch.size() || source.hasNext();
        }

        @Override
        public InternalRow next() {
            if (next == batch.size()) scoreBatch();
            Object[] results = new Object[nLabels + nNumbers];
            List<Object> labels = nLabels > 0 ? predictions.get(next).labels() : List.of();
            for (int at = 0; at < nLabels; at++) {
                results[at] = labels.get(at) instanceof String text ? UTF8String.fromString(text) : labels.get(at);
            }
            for (int at = 0; at < nNumbers; at++) results[nLabels + at] = numbers[next * nNumbers + at];
            return new JoinedRow(batch.get(next++), new GenericInternalRow(results));
        }

        private void scoreBatch() {
            batch.clear();
            long nBytes = 0;
            do {
                InternalRow row = source.next().copy(); // Spark writes the next row over this one.
                batch.add(row);
                if (row instanceof UnsafeRow packed) nBytes += packed.getSizeInBytes();
            } while (batch.size() < BATCH_ROWS && nBytes < BATCH_BYTES && source.hasNext());
            predictions = predict(model, batch);
            if (nNumbers > 0) numbers = givesOutputs ? predictions.outputs() : predictions.probabilities();
            next = 0;
        }
    }
}
