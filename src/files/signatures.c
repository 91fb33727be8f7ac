#include "files/signatures.h"

#include <string.h>

#include "core/error.h"

#define BYTES(offset, literal) offset, literal, sizeof(literal) - 1
#define THROUGH(program) "pipe it through `" program "`, and read standard input as -"

static const char PARQUET[] = "PAR1\x15";

static const char AS_ARROW[] = "read it as an Arrow stream, or save it as CSV";
static const char ONCE[] = "decompress it once first";
static const char AS_CSV[] = "save it as CSV";

static const struct {
    int64_t offset;
    const char *bytes;
    int64_t size;
    const char *kind;
    const char *advice;
} SIGNATURES[] = {
    {BYTES(0, "\3757zXZ\0"), "compressed twice, the first time with xz", ONCE},
    {BYTES(0, "\x28\xb5\x2f\xfd"), "compressed twice, the first time with zstd", ONCE},
    {BYTES(1, "*M\x18"), "compressed twice, the first time with zstd", ONCE},
    {BYTES(4, "1AY&SY"), "compressed twice, the first time with bzip2", ONCE},
    {BYTES(0, "\x04\"M\x18"), "compressed with lz4", THROUGH("lz4 -dc")},
    {BYTES(0, "]\0\0"), "compressed with lzma", THROUGH("xz -dc")},
    {BYTES(0, "\x1f\x9d"), "compressed with compress", THROUGH("gzip -dc")},
    {BYTES(0, "\x1f\x8b\x08"), "compressed twice, the first time with gzip", ONCE},
    {BYTES(4, "sNaPpY"), "compressed with Snappy", "decompress it first"},
    {BYTES(0, "PK\3\4"), "a zip archive or an Excel workbook that was compressed again", ONCE},
    {BYTES(0, "7z\xbc\xaf\x27\x1c"), "a 7z archive", "unpack it first"},
    {BYTES(257, "ustar\0"), "a tar archive", THROUGH("tar -xOf")},
    {BYTES(257, "ustar  \0"), "a tar archive", THROUGH("tar -xOf")},
    {BYTES(0, PARQUET), "a Parquet file",
     "its index is at its end, so give it as a file that is not compressed, and not through a pipe"},
    {BYTES(0, "ARROW1\0"), "an Arrow or Feather file", AS_ARROW},
    {BYTES(0, "Obj\1\4"), "an Avro file", AS_CSV},
    {BYTES(0, "\xd0\xcf\x11\xe0"), "an Excel workbook", AS_CSV},
    {BYTES(0, "SQLite format 3\0"), "an SQLite database", AS_CSV},
    {BYTES(0, "\x93NUMPY"), "a NumPy array", AS_CSV},
};

kjt_status kjti_refuse_other_files(const char *start, int64_t size, kjt_error *err)
{
    for (size_t i = 0; i < sizeof SIGNATURES / sizeof *SIGNATURES; i++)
        if (SIGNATURES[i].offset + SIGNATURES[i].size <= size &&
            memcmp(start + SIGNATURES[i].offset, SIGNATURES[i].bytes, (size_t)SIGNATURES[i].size) == 0)
            return kjti_fail(err, KJT_ERR_FORMAT, "this is %s, not text; %s", SIGNATURES[i].kind,
                             SIGNATURES[i].advice);
    return KJT_OK;
}

bool kjti_is_parquet(const kjti_origin *file)
{
    char start[sizeof PARQUET - 1];
    return kjti_peek(file, start, sizeof start) && memcmp(start, PARQUET, sizeof start) == 0;
}
