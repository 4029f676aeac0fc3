package quickwood.spark;

import org.apache.spark.rdd.RDD;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.execution.QueryExecution;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.TableScan;
import org.apache.spark.sql.types.StructType;

/**
 * A scored query, as a data source. Asking a query for its rows runs its shuffles, and Spark calls
 * {@link #buildScan} only when it plans a query that uses the source.
 */
final class ScoredRelation extends BaseRelation implements TableScan {
    private final SQLContext context;
    private final QueryExecution query;
    private final StructType schema;
    private final Scoring scoring;

    ScoredRelation(SQLContext context, QueryExecution query, StructType schema, Scoring scoring) {
        this.context = context;
        this.query = query;
        this.schema = schema;
        this.scoring = scoring;
    }

    @Override
    public SQLContext sqlContext() {
        return context;
    }

    @Override
    public StructType schema() {
        return schema;
    }

    /** Lets Spark broadcast a small one in a join. */
    @Override
    public long sizeInBytes() {
        return (long) query.optimizedPlan().stats().sizeInBytes().doubleValue();
    }

    /** Tells Spark that the scan's rows are in its own form, whatever their declared type. */
    @Override
    public boolean needConversion() {
        return false;
    }

    @Override
    @SuppressWarnings("unchecked")
    public RDD<Row> buildScan() {
        return (RDD<Row>) (RDD<?>) query.toRdd().toJavaRDD().mapPartitions(scoring).rdd();
    }

    @Override
    public String toString() {
        return "quickwood"; // Query plans show this.
    }
}
