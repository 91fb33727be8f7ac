# Each is a spec's "format", and has a file of its name that defines kjti_NAME_format. The first is the default.
input_formats = [
  'delimited',
  'jsonl',
  'libsvm',
  'libffm',
  'parquet',
]

input_format_list = '-DKJTI_INPUT_FORMATS='
foreach name : input_formats
  libkjt_io_sources += files(name + '.c')
  input_format_list += 'FORMAT(@0@)'.format(name)
endforeach

libkjt_io_sources += files(
  'arrow.c',
  'batcher.c',
  'batches.c',
  'arrow/fields.c',
  'crosses.c',
  'delimited/grid.c',
  'delimited/marks.c',
  'delimited/preview.c',
  'delimited/search.c',
  'delimited/splitter.c',
  'encoder.c',
  'explode.c',
  'header.c',
  'input.c',
  'jsonl/columns.c',
  'jsonl/keys.c',
  'jsonl/parser.c',
  'jsonl/scanner.c',
  'jsonl/survey.c',
  'layout.c',
  'lines.c',
  'null_words.c',
  'pieces.c',
  'propose/delimited.c',
  'propose/dialect.c',
  'propose/examine.c',
  'propose/excerpt.c',
  'propose/first_row.c',
  'propose/hints.c',
  'propose/ids.c',
  'propose/keys.c',
  'propose/label.c',
  'propose/leaks.c',
  'propose/lists.c',
  'propose/passages.c',
  'propose/profile.c',
  'propose/propose.c',
  'propose/ranges.c',
  'propose/reasons.c',
  'propose/relative.c',
  'propose/roles.c',
  'propose/sniff.c',
  'propose/survey.c',
  'propose/times.c',
  'propose/typed.c',
  'propose/writing.c',
  'reader.c',
  'request.c',
  'request/keys.c',
  'request/words.c',
  'samples.c',
  'sharing.c',
  'side_files.c',
  'sparse.c',
  'window.c',
)

subdir('parquet')
