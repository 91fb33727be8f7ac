/* What the CPU and the container allow, from registers and folders that the tests make up. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "core/container.h"
#include "core/cpu.h"
#include "core/parallel.h"
#include "support/folder.h"

static const kjti_x86_registers SKYLAKE_SERVER = {0x7ffefbff, 0xd39ffffb, 0x2ff};

static kjti_isa without(kjti_x86_registers bits)
{
    const kjti_x86_registers all = SKYLAKE_SERVER;
    return kjti_widest_x86_isa((kjti_x86_registers){all.leaf1_ecx & ~bits.leaf1_ecx,
                                                    all.leaf7_ebx & ~bits.leaf7_ebx, all.xcr0 & ~bits.xcr0});
}

TEST_EACH(an_instruction_set_needs_each_of_its_bits_and_no_other, 32)
{
    const uint32_t bit = 1U << _i;
    const bool fma_osxsave_avx_or_f16c = _i == 12 || _i == 27 || _i == 28 || _i == 29;
    const bool f_dq_bw_or_vl = _i == 16 || _i == 17 || _i == 30 || _i == 31;
    ck_assert_int_eq(without((kjti_x86_registers){.leaf1_ecx = bit}),
                     fma_osxsave_avx_or_f16c ? KJTI_ISA_SCALAR : KJTI_ISA_AVX512);
    ck_assert_int_eq(without((kjti_x86_registers){.leaf7_ebx = bit}), _i == 5         ? KJTI_ISA_SCALAR
                                                                      : f_dq_bw_or_vl ? KJTI_ISA_AVX2
                                                                                      : KJTI_ISA_AVX512);
    ck_assert_int_eq(without((kjti_x86_registers){.xcr0 = bit}), _i == 1 || _i == 2   ? KJTI_ISA_SCALAR
                                                                 : _i >= 5 && _i <= 7 ? KJTI_ISA_AVX2
                                                                                      : KJTI_ISA_AVX512);
}

static void remove_path(void *path)
{
    ck_assert(remove(path) == 0);
}

static char *copy_of(const char *text, size_t size)
{
    return memcpy(test_alloc((int64_t)size + 1, 1), text, size);
}

static void put(const char *path, const char *text)
{
    enter_test_folder();
    kjti_system_root = ".";
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char *folder = copy_of(path, (size_t)(slash - path));
        if (mkdir(folder, 0700) == 0)
            at_end_of_test(remove_path, folder);
    }
    write_bytes(path, text, (int64_t)strlen(text));
    at_end_of_test(remove_path, copy_of(path, strlen(path)));
}

static void enter_unified_group(void)
{
    put("proc/self/cgroup", "0::/pods/one/app\n");
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                               "30 22 0:26 / /groups rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
}

TEST(the_least_limit_of_a_group_and_those_above_it_counts)
{
    enter_unified_group();
    ck_assert(kjti_container_cpus() == INT64_MAX && kjti_container_memory() == INT64_MAX);
    put("groups/pods/one/app/cpu.max", "max 100000\n");
    put("groups/pods/one/cpu.max", "250000 100000\n");
    put("groups/pods/two/cpu.max", "100000 100000\n");
    put("groups/pods/cpu.max", "800000 100000\n");
    put("groups/pods/one/app/memory.max", "9000\n");
    put("groups/pods/one/memory.max", "max\n");
    put("groups/memory.max", "7000\n");
    ck_assert_int_eq(kjti_container_cpus(), 3);
    ck_assert_int_eq(kjti_container_memory(), 7000);
}

TEST(version_1_has_a_mount_for_each_controller)
{
    put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/a/job\n3:memory:/m:n\n0::/\n");
    put("proc/self/mountinfo", "30 22 0:26 / /set rw - cgroup cgroup rw,cpuset\n"
                               "31 22 0:27 /docker/a /c\\040pu rw - cgroup cgroup rw,cpu,cpuacct\n"
                               "32 22 0:27 /docker/a/j /set rw - cgroup cgroup rw,cpu,cpuacct\n"
                               "33 22 0:28 / /memory rw - cgroup cgroup rw,memory\n"
                               "34 22 0:29 / /unified rw - cgroup2 cgroup2 rw\n");
    put("set/cpu.cfs_quota_us", "1000\n");
    put("set/cpu.cfs_period_us", "1000\n");
    put("c pu/cpu.cfs_quota_us", "-1\n");
    put("c pu/cpu.cfs_period_us", "100000\n");
    put("c pu/job/cpu.cfs_quota_us", "100000\n");
    put("c pu/job/cpu.cfs_period_us", "50000\n");
    put("memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("memory/m:n/memory.limit_in_bytes", "4096\n");
    ck_assert_int_eq(kjti_container_cpus(), 2);
    ck_assert_int_eq(kjti_container_memory(), 4096);
}

TEST(what_exceeds_the_containers_memory_is_refused)
{
    enter_unified_group();
    put("groups/memory.max", "100000000\n");
    OK(kjt_set_allocator(NULL, &err));
    OK(kjti_check_memory(100000000, "the tables", &err));
    FAILS(kjti_check_memory(100000001, "the tables", &err), KJT_ERR_NO_MEMORY,
          "100000000 for this container");
    ck_assert_ptr_null(kjti_alloc(100000001, 1, &err));
}

#ifdef _OPENMP
TEST_EACH(default_threads_keep_to_the_quota_unless_they_were_chosen, 2)
{
    enter_unified_group();
    put("groups/cpu.max", "150000 100000\n");
    ck_assert((_i ? setenv("OMP_NUM_THREADS", "8", 1) : unsetenv("OMP_NUM_THREADS")) == 0);
    omp_set_num_threads(8);
    ck_assert_int_eq(kjti_default_threads(), _i ? 8 : 2);
    ck_assert_int_eq(omp_get_max_threads(), 8);
    OK(kjt_set_default_threads(5, &err));
    ck_assert_int_eq(kjti_default_threads(), 5);
}
#endif
