/* A Parquet file as an Arrow stream, in batches that never span row groups. */
#include "rows/parquet/module.h"

#include <algorithm>
#include <csignal>
#include <future>
#include <numeric>

#include <fcntl.h>
#include <unistd.h>

#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/io/file.h>
#include <arrow/io/memory.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/util/thread_pool.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>

namespace
{

using arrow::Result;
using arrow::Status;
using batch_ptr = std::shared_ptr<arrow::RecordBatch>;
using file_ptr = std::shared_ptr<arrow::io::RandomAccessFile>;
using parquet::arrow::SchemaField;

constexpr int64_t MEMORY_LIMIT = 1 << 30;
constexpr int64_t READ_SIZE = 1 << 16;
constexpr double BATCH_BYTES = 4 << 20;
constexpr double MAX_BATCH_ROWS = 8192;

/* libparquet reports some failures by throwing. */
template <typename Call> auto caught(Call call) -> decltype(call())
{
    try {
        return call();
    } catch (const parquet::ParquetStatusException &failure) {
        return failure.status();
    } catch (const std::bad_alloc &) {
        return Status::OutOfMemory("malloc failed");
    } catch (const std::exception &failure) {
        return Status::Invalid(failure.what());
    }
}

Status prefixed(const std::string &context, const Status &status)
{
    return status.WithMessage(context, ": ", status.message());
}

/* ---- Decoding ---- */

class decoder
{
  public:
    Status open(const file_ptr &file)
    {
        parquet::ReaderProperties reading(&pool);
        reading.enable_buffered_stream(); /* a page at a time, however large the row group is */
        reading.set_buffer_size(READ_SIZE);
        reading.set_page_checksum_verification(true);
        parquet::ArrowReaderProperties converting(false);
        converting.set_pre_buffer(false);
        converting.set_coerce_int96_timestamp_unit(arrow::TimeUnit::SECOND); /* nanoseconds end in 2262 */
        ARROW_ASSIGN_OR_RAISE(
            reader, parquet::arrow::FileReader::Make(&pool, parquet::ParquetFileReader::Open(file, reading),
                                                     converting));
        metadata = reader->parquet_reader()->metadata();
        int64_t missing_rows = metadata->num_rows();
        for (int i = 0; i < metadata->num_row_groups() && missing_rows > 0; i++)
            missing_rows -= std::max<int64_t>(metadata->RowGroup(i)->num_rows(), 0);
        if (missing_rows > 0)
            return Status::Invalid("its row groups have fewer rows than it states");
        leaves.resize(metadata->num_columns());
        std::iota(leaves.begin(), leaves.end(), 0);
        return Status::OK();
    }

    void narrow(const kjti_arrow_path *paths, const bool *is_read, int64_t count)
    {
        std::vector<const SchemaField *> fields;
        std::vector<const SchemaField *> pending;
        for (int64_t i = 0; i < count; i++) {
            const int64_t parent = paths[i].parent;
            fields.push_back(
                &(parent < 0 ? reader->manifest().schema_fields : fields[parent]->children).at(paths[i].at));
            if (is_read[i])
                pending.push_back(fields.back());
        }
        leaves.clear();
        while (!pending.empty()) {
            const SchemaField *field = pending.back();
            pending.pop_back();
            if (field->is_leaf())
                leaves.push_back(field->column_index);
            for (const SchemaField &child : field->children)
                pending.push_back(&child);
        }
        std::sort(leaves.begin(), leaves.end());
        leaves.erase(std::unique(leaves.begin(), leaves.end()), leaves.end());
        is_narrow = true;
    }

    Result<std::shared_ptr<arrow::Schema>> schema() const
    {
        std::shared_ptr<arrow::Schema> whole;
        if (!is_narrow) {
            ARROW_RETURN_NOT_OK(reader->GetSchema(&whole));
            return whole;
        }
        ARROW_ASSIGN_OR_RAISE(const auto none, reader->GetRecordBatchReader({}, leaves));
        return none->schema();
    }

    /* NULL at the end. */
    Result<batch_ptr> next()
    {
        Result<batch_ptr> batch = caught([this] { return advance(); });
        if (batch.ok())
            return batch;
        batches.reset();
        return prefixed("row group " + std::to_string(group) + failing_column(), batch.status());
    }

    /* Goes to where another decoder of the same file was after that many rows. */
    Status follow(const decoder &other, int64_t num_rows)
    {
        leaves = other.leaves;
        for (; group + 1 < metadata->num_row_groups() && num_rows >= rows_of(group + 1); group++)
            num_rows -= rows_of(group + 1);
        while (num_rows > 0) {
            ARROW_ASSIGN_OR_RAISE(const batch_ptr batch, next());
            num_rows -= batch ? batch->num_rows() : num_rows;
        }
        return Status::OK();
    }

    void use_pool(bool uses)
    {
        reader->set_use_threads(uses);
    }

    int64_t num_rows() const
    {
        return metadata->num_rows();
    }

  private:
    /* The system's allocator, since Arrow's own reserves gigabytes of addresses. */
    arrow::ProxyMemoryPool counted{arrow::system_memory_pool()};
    arrow::CappedMemoryPool pool{&counted, MEMORY_LIMIT};
    std::unique_ptr<parquet::arrow::FileReader> reader;
    std::shared_ptr<parquet::FileMetaData> metadata;
    std::vector<int> leaves; /* that are read */
    bool is_narrow = false;

    int group = -1;
    std::unique_ptr<arrow::RecordBatchReader> batches; /* of that group */
    int64_t rows_left = 0;

    int64_t rows_of(int index) const
    {
        return metadata->RowGroup(index)->num_rows();
    }

    /* Wide rows and long lists make for shorter batches. */
    int64_t batch_rows() const
    {
        const auto described = metadata->RowGroup(group);
        double bytes = 1;
        for (const int leaf : leaves) {
            const auto chunk = described->ColumnChunk(leaf);
            bytes +=
                std::max({0.0, double(chunk->total_uncompressed_size()), 8 * double(chunk->num_values())});
        }
        return int64_t(std::clamp(BATCH_BYTES / bytes * double(described->num_rows()), 1.0, MAX_BATCH_ROWS));
    }

    Status begin_group(const std::vector<int> &wanted)
    {
        batches.reset();
        rows_left = rows_of(group);
        if (rows_left < 0)
            return Status::Invalid("it states ", rows_left, " rows");
        reader->set_batch_size(batch_rows());
        return reader->GetRecordBatchReader({group}, wanted).Value(&batches);
    }

    Result<batch_ptr> next_in_group()
    {
        ARROW_ASSIGN_OR_RAISE(batch_ptr batch, batches->Next());
        if (!batch || batch->num_rows() == 0 || batch->num_rows() > rows_left)
            return Status::Invalid("it does not have the ", rows_of(group), " rows that it states");
        ARROW_RETURN_NOT_OK(batch->Validate());
        rows_left -= batch->num_rows();
        return batch;
    }

    Result<batch_ptr> advance()
    {
        while (rows_left == 0) {
            if (group + 1 == metadata->num_row_groups())
                return batch_ptr();
            group++;
            ARROW_RETURN_NOT_OK(begin_group(leaves));
        }
        return next_in_group();
    }

    /* libparquet does not say which column it failed in, so each is tried alone. */
    std::string failing_column()
    {
        for (const int leaf : leaves) {
            const Status status = caught([&] {
                ARROW_RETURN_NOT_OK(begin_group({leaf}));
                while (rows_left > 0)
                    ARROW_RETURN_NOT_OK(next_in_group());
                return Status::OK();
            });
            if (!status.ok())
                return ", column '" + metadata->schema()->Column(leaf)->path()->ToDotString() + "'";
        }
        return "";
    }
};

/* ---- Reading ahead ---- */

class producer
{
  public:
    Status open(const kjti_parquet_file &given)
    {
        reads_ahead = given.num_threads > 1;
        uses_pool = given.num_threads >= arrow::GetCpuThreadPoolCapacity();
        if (given.descriptor < 0) {
            file = std::make_shared<arrow::io::BufferReader>(
                std::make_shared<arrow::Buffer>(static_cast<const uint8_t *>(given.data), given.size));
        } else {
            const int own = fcntl(given.descriptor, F_DUPFD_CLOEXEC, 0);
            if (own < 0)
                return Status::IOError(strerror(errno));
            ARROW_ASSIGN_OR_RAISE(file, arrow::io::ReadableFile::Open(own, arrow::system_memory_pool()));
        }
        return work->decoding.open(file);
    }

    std::string &last_error()
    {
        return error;
    }

    decoder &decoding() const
    {
        return work->decoding;
    }

    Result<batch_ptr> next()
    {
        if (is_orphaned())
            ARROW_RETURN_NOT_OK(start_again());
        ARROW_ASSIGN_OR_RAISE(batch_ptr batch, work->ahead.valid() ? work->ahead.get() : decoding().next());
        rows_given += batch ? batch->num_rows() : 0;
        if (batch && reads_ahead)
            read_ahead();
        return batch;
    }

    ~producer()
    {
        if (is_orphaned())
            abandon();
    }

  private:
    struct shared_with_thread {
        decoder decoding;
        std::future<Result<batch_ptr>> ahead; /* its destructor waits for the thread */
    };

    file_ptr file;
    std::unique_ptr<shared_with_thread> work = std::make_unique<shared_with_thread>();
    bool reads_ahead = false;
    bool uses_pool = false; /* Arrow has one for the whole process, whose size is not ours to set */
    pid_t owner = 0;        /* of the thread */
    int64_t rows_given = 0;
    std::string error;

    void read_ahead()
    {
        sigset_t all;
        sigset_t before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before); /* the host's handlers must not run on our thread */
        try {
            decoding().use_pool(uses_pool);
            work->ahead = std::async(std::launch::async, &decoder::next, &work->decoding);
            owner = getpid();
        } catch (const std::exception &) {
            reads_ahead = false; /* no thread can be started, so the caller decodes */
            decoding().use_pool(false);
        }
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
    }

    /* A forked child has no such thread, and the decoder is as the thread left it in mid-step. */
    bool is_orphaned() const
    {
        return work->ahead.valid() && owner != getpid();
    }

    const decoder &abandon()
    {
        return work.release()->decoding;
    }

    Status start_again()
    {
        auto fresh = std::make_unique<shared_with_thread>();
        const decoder &old = abandon();
        work = std::move(fresh);
        reads_ahead = false;
        ARROW_RETURN_NOT_OK(decoding().open(file));
        return decoding().follow(old, rows_given);
    }
};

/* ---- The stream ---- */

producer &producer_of(const ArrowArrayStream *stream)
{
    return *static_cast<producer *>(stream->private_data);
}

template <typename Call> int attempt(ArrowArrayStream *stream, Call call) noexcept
{
    producer &self = producer_of(stream);
    std::string &error = self.last_error();
    try {
        const Status status = caught([&] { return call(self); });
        if (status.ok())
            return 0;
        error = status.message();
        const size_t cap = error.find("MemoryPool bytes_allocated cap exceeded");
        if (cap != std::string::npos) {
            error.replace(cap, std::string::npos,
                          "decoding it needs more than the limit of " + std::to_string(MEMORY_LIMIT >> 20) +
                              " MiB");
            return EFBIG;
        }
        std::replace(error.begin(), error.end(), '\n', ' ');
        return status.IsOutOfMemory() ? ENOMEM : EINVAL;
    } catch (const std::bad_alloc &) {
        error.clear();
        return ENOMEM;
    }
}

int get_schema(ArrowArrayStream *stream, ArrowSchema *out)
{
    return attempt(stream, [&](producer &self) -> Status {
        ARROW_ASSIGN_OR_RAISE(const auto schema, self.decoding().schema());
        return arrow::ExportSchema(*schema, out);
    });
}

int get_next(ArrowArrayStream *stream, ArrowArray *out)
{
    return attempt(stream, [&](producer &self) -> Status {
        ARROW_ASSIGN_OR_RAISE(const batch_ptr batch, self.next());
        out->release = nullptr;
        return batch ? arrow::ExportRecordBatch(*batch, out) : Status::OK();
    });
}

const char *get_last_error(ArrowArrayStream *stream)
{
    return producer_of(stream).last_error().c_str();
}

void release(ArrowArrayStream *stream)
{
    delete &producer_of(stream);
    stream->release = nullptr;
}

int open_stream(const kjti_parquet_file *file, ArrowArrayStream *stream)
{
    try {
        *stream = {get_schema, get_next, get_last_error, release, new producer};
    } catch (const std::bad_alloc &) {
        return ENOMEM;
    }
    return attempt(stream, [&](producer &self) { return self.open(*file); });
}

int narrow(ArrowArrayStream *stream, const kjti_arrow_path *paths, const bool *is_read, int64_t count)
{
    return attempt(stream, [&](producer &self) {
        self.decoding().narrow(paths, is_read, count);
        return Status::OK();
    });
}

int64_t num_rows(const ArrowArrayStream *stream)
{
    return producer_of(stream).decoding().num_rows();
}

} // namespace

extern "C" const kjti_parquet_module kjti_parquet_module_1 = {KJT_VERSION, open_stream, narrow, num_rows};
