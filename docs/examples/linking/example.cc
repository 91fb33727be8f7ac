// kjt from C++17: zero a description with {}, and then set its fields.
#include <iostream>
#include <memory>
#include <vector>

#include <kjt/kjt.h>

int main()
{
    const char *key = "item";
    const std::vector<int64_t> ids{4, 7, 9}, lengths{2, 1};
    kjt_tensor_desc desc{};
    desc.struct_size = sizeof desc;
    desc.keys = &key;
    desc.num_keys = 1;
    desc.values = kjt_i64(ids.data(), ids.size());
    desc.lengths = kjt_i64(lengths.data(), lengths.size());

    kjt_tensor *made = nullptr;
    kjt_error err;
    if (kjt_tensor_create(&desc, &made, &err) != KJT_OK) {
        std::cerr << err.message << '\n';
        return 1;
    }
    const std::unique_ptr<kjt_tensor, decltype(&kjt_tensor_free)> batch{made, kjt_tensor_free};
    std::cout << kjt_tensor_batch_size(batch.get()) << " samples\n";
}
