/* Everything in libkjt. Specs, files and models are in libkjt-io, under <kjt/io.h>.
 *
 * Where TorchRec's and PyTorch's names are:
 *
 *   KeyedJaggedTensor, JaggedTensor      kjt_tensor_create; a JaggedTensor has one key
 *   kjt[key], to_dict                    kjt_tensor_find, kjt_tensor_at
 *   lengths, offsets and the like        kjt_tensor_structure
 *   split, permute, concat               reshape.h
 *   to_dense, to_padded_dense            dense.h
 *   KeyedTensor, regroup                 keyed.h, or kjt_ebc_select with no copy
 *   EmbeddingBagConfig, EmbeddingConfig  kjt_table_desc
 *   EmbeddingBagCollection               kjt_ebc, also if quantised or position-weighted
 *   EmbeddingCollection                  kjt_ec
 *   F.embedding, F.embedding_bag         functional.h
 *   embedding_bag_byte_prepack           kjt_table_write_rows
 *   block_bucketize_sparse_features      kjt_tensor_block_bucketize
 *   fused optimizers                     train.h
 *   managed collisions                   vocabulary.h
 *   state_dict, load_state_dict          kjt_model_save, kjt_model_load
 */
#ifndef KJT_KJT_H
#define KJT_KJT_H

#include <kjt/arrow.h>
#include <kjt/builder.h>
#include <kjt/bytes.h>
#include <kjt/collection.h>
#include <kjt/core.h>
#include <kjt/dense.h>
#include <kjt/extend.h>
#include <kjt/functional.h>
#include <kjt/gradient.h>
#include <kjt/keyed.h>
#include <kjt/modes.h>
#include <kjt/reshape.h>
#include <kjt/table.h>
#include <kjt/tensor.h>
#include <kjt/train.h>
#include <kjt/transform.h>
#include <kjt/vocabulary.h>
#include <kjt/workspace.h>

#endif
