/* Deltas of the stored chain. Their checksums are usually mended, so that edits reach what lies behind those.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "model/safetensors.h"
#include "fuzz.h"

#define BASE STORED "chain/base.safetensors"

static void mend_checksums(const input *in, int file, const char *path)
{
    kjti_safetensors header;
    kjti_sink *sink = NULL;
    if (accepted(kjti_safetensors_open(&header, file, &err)) && header.num_tensors > 0 && header.metadata) {
        for (int64_t i = 0; i < header.num_tensors; i++) {
            kjt_extra *tensor = &header.tensors[i].tensor;
            tensor->data = memcpy(scratch(tensor->size + 1, 1), in->data + header.tensors[i].offset,
                                  (size_t)tensor->size);
        }
        OK(kjti_sink_open(path, &sink, &err));
        const kjti_contents contents = {header.tensors, header.num_tensors, header.metadata,
                                        .num_threads = 1};
        (void)accepted(kjti_sink_finish(sink, kjti_safetensors_save(sink, &contents, &err), &err));
    }
    kjti_safetensors_close(&header);
}

/* Both ways of serving must agree. So must folding, if the result has the checksum that the delta claims. */
static void apply(const char *path)
{
    kjt_live *lives[2];
    bool applies[2];
    for (int i = 0; i < 2; i++) {
        OK(kjt_live_open(BASE, &(kjt_load_options){sizeof(kjt_load_options), .flags = i ? KJT_LOAD_COPY : 0},
                         &lives[i], &err));
        applies[i] = accepted(kjt_live_apply(lives[i], path, &err));
    }
    const kjt_snapshot *now[] = {kjt_live_enter(lives[0]), kjt_live_enter(lives[1])};
    HOLDS(applies[0] == applies[1]);
    compare_models(now[0]->model, now[1]->model);

    kjt_model *base = NULL, *folded = NULL;
    bool skipped = false;
    OK(kjt_model_load(BASE, NULL, &base, &err));
    if (accepted(kjt_model_apply(base, &path, 1, path, NULL, &skipped, &err)) && applies[0] &&
        accepted(kjt_model_load(path, NULL, &folded, &err)))
        compare_models(folded, now[0]->model);
    kjt_model_free(folded);
    kjt_model_free(base);
    for (int i = 0; i < 2; i++) {
        kjt_live_leave(now[i]);
        kjt_live_free(lives[i]);
    }
}

void fuzz_delta(input *in)
{
    char path[] = "/dev/shm/kjt-fuzz-XXXXXX"; /* in memory, since saving syncs */
    const int file = mkstemp(path);
    write_safetensors(in, file);
    if (in->size % 16 != 15)
        mend_checksums(in, file, path);
    HOLDS(close(file) == 0);
    char *text = NULL;
    if (accepted(kjt_delta_to_string(path, &text, &err)))
        check_printable(text);
    apply(path);
    HOLDS(unlink(path) == 0);
}
