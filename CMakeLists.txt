cmake_minimum_required(VERSION 3.25)
project(gpucap VERSION 0.1.0 LANGUAGES C)

option(GPUCAP_WERROR "Treat warnings as errors" OFF)
option(GPUCAP_CUDA "Build the CUDA worker if the toolkit is there" ON)
set(GPUCAP_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# The programs find their workers here, relative to themselves.
set(GPUCAP_LIBEXEC ${PROJECT_BINARY_DIR}/libexec/gpucap)

add_compile_definitions(_GNU_SOURCE GPUCAP_HOST GPUCAP_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -fstack-protector-strong $<$<BOOL:${GPUCAP_WERROR}>:-Werror>)
# The block layout and the verdicts are read under more than one type, as device code does.
add_compile_options(-fno-strict-aliasing)
# Or a prefetch for writing would only read. CPUs that lack the instruction ignore it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mprfchw)
endif()
if(GPUCAP_SANITIZE)
  add_compile_options(-fsanitize=${GPUCAP_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GPUCAP_SANITIZE})
endif()
include_directories(include daemon)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DPDK REQUIRED libdpdk>=22.11)
pkg_check_modules(NUMA REQUIRED IMPORTED_TARGET numa)
pkg_check_modules(PCAP REQUIRED IMPORTED_TARGET libpcap)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(CONFIG REQUIRED IMPORTED_TARGET libconfig)
pkg_check_modules(HYPERSCAN REQUIRED IMPORTED_TARGET libhs)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
find_library(CSV_LIBRARY csv REQUIRED)
pkg_check_modules(NETTLE REQUIRED IMPORTED_TARGET nettle)
pkg_check_modules(NGHTTP2 REQUIRED IMPORTED_TARGET libnghttp2)
pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET zlib liblzma liblz4)
find_package(BZip2 REQUIRED)
pkg_check_modules(RECORDER REQUIRED IMPORTED_TARGET liburing libzstd libxxhash)
pkg_check_modules(S3 REQUIRED IMPORTED_TARGET libcurl>=7.87 expat)
pkg_check_modules(SECCOMP REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(SERVICE REQUIRED IMPORTED_TARGET libsystemd libmicrohttpd)
pkg_check_modules(NCURSES REQUIRED IMPORTED_TARGET ncursesw)

include(scripts/programs.cmake)

add_subdirectory(daemon)
include(CTest)
add_subdirectory(tests)
include(scripts/install.cmake)
