# Builds the README's example.c against an installed kjt. -DSTATIC=ON links it statically.
cmake_minimum_required(VERSION 3.16)
project(example C)
find_package(PkgConfig REQUIRED)
pkg_check_modules(kjt REQUIRED IMPORTED_TARGET kjt>=0.2)

add_executable(example example.c)
if(STATIC)
  target_compile_options(example PRIVATE ${kjt_STATIC_CFLAGS})
  target_link_libraries(example -static ${kjt_STATIC_LDFLAGS})
else()
  target_link_libraries(example PkgConfig::kjt)
endif()
