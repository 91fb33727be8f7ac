/* One program holds every target, to link once: fuzz --TARGET, and then libFuzzer's arguments. */
#include "fuzz.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include <utf8proc.h>

int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

kjt_error err;

void broken(const char *property, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: does not hold: %s\nThe last error: %s\n", file, line, property,
                  err.message);
    abort();
}

static bool is_printable(const char *text)
{
    for (utf8proc_int32_t code = 0; *text;) {
        const utf8proc_ssize_t size = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
        if (size < 0 || (code < ' ' && code != '\n') || (code >= 0x7f && code < 0xa0))
            return false;
        text += size;
    }
    return true;
}

bool accepted(kjt_status status)
{
    if (status == KJT_OK)
        return true;
    HOLDS(err.status == status && (status != KJT_ERR_NO_MEMORY || strstr(err.message, "this machine has")));
    HOLDS(err.message[0] && is_printable(err.message) && !strchr(err.message, '\n'));
    err.status = KJT_OK;
    return false;
}

void check_printable(char *text)
{
    HOLDS(is_printable(text));
    kjt_free(text);
}

/* ---- Memory ---- */

static _Atomic int64_t bytes_left = INT64_MAX;

static void *allocate(void *context, size_t size, size_t alignment)
{
    (void)context;
    bytes_left -= (int64_t)size;
    HOLDS(bytes_left >= 0);
    void *memory = NULL;
    return posix_memalign(&memory, alignment, size) == 0 ? memory : NULL;
}

static void deallocate(void *context, void *memory)
{
    (void)context;
    free(memory);
}

void cap_memory(int64_t bytes)
{
    bytes_left = bytes;
}

void lift_memory_cap(void)
{
    cap_memory(INT64_MAX);
}

static kjti_buffer scratch_blocks;

void *scratch(int64_t count, size_t size)
{
    void *block = calloc((size_t)count, size);
    OK(kjti_buffer_append(&scratch_blocks, &block, sizeof block, &err));
    return block;
}

/* ---- Drawing ---- */

int64_t draw(input *in, int64_t end)
{
    if (in->size == 0)
        return 0;
    in->size--;
    return (uint8_t)*in->data++ % end;
}

void *draw_bytes(input *in, int64_t size)
{
    uint8_t *bytes = scratch(size, 1);
    for (int64_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)draw(in, 256);
    return bytes;
}

const char *draw_name(input *in)
{
    static const char *const names[] = {"a", "b", "c", "weight", "A", "", "\x1b[2J\"\n", "\xff\xc2\x9b"};
    return names[draw(in, COUNT(names))];
}

int64_t draw_near(input *in, int64_t sound)
{
    const int64_t unsound[] = {sound - 1, sound + 1,     0,         -1,        KJT_MAX_DIM,
                               INT32_MAX, KJT_MAX_COUNT, INT64_MAX, INT64_MIN, INT64_C(1) << 32};
    const int64_t choice = 255 - draw(in, 256);
    return choice < COUNT(unsound) ? unsound[choice] : sound;
}

/* ---- libFuzzer's entry points ---- */

static void (*target)(input *in);

int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    static const struct {
        const char *option;
        void (*run)(input *in);
    } targets[] = {
        {"--arrow", fuzz_arrow},   {"--bytes", fuzz_bytes},           {"--description", fuzz_description},
        {"--delta", fuzz_delta},   {"--model", fuzz_model},           {"--rows", fuzz_rows},
        {"--spec", fuzz_spec},     {"--vocabulary", fuzz_vocabulary}, {"--jsonl", fuzz_jsonl},
        {"--libffm", fuzz_libffm}, {"--libsvm", fuzz_libsvm},         {"--archive", fuzz_archive},
        {"--sides", fuzz_sides},   {"--times", fuzz_times},           {"--ranker", fuzz_ranker},
    };
    for (int64_t i = 0; i < COUNT(targets); i++)
        if (*argc > 1 && strcmp((*argv)[1], targets[i].option) == 0)
            target = targets[i].run;
    if (!target) {
        (void)fprintf(stderr, "The first argument must name a target, as --spec does\n");
        exit(2);
    }
    OK(kjt_set_allocator(&(kjt_allocator){sizeof(kjt_allocator), allocate, deallocate, NULL}, &err));
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    lift_memory_cap();
    target(&(input){(const char *)data, (int64_t)size});
    for (int64_t at = 0; at < scratch_blocks.size; at += sizeof(void *))
        free(*(void **)(scratch_blocks.data + at));
    scratch_blocks.size = 0;
    return 0;
}
