file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.c)
# The CPU loop compiles its expression at run time, with these.
file(GLOB bench_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*/*.h
     ${PROJECT_SOURCE_DIR}/daemon/rules/device/bpf.h bench/device/*.h)
set(embed ${PROJECT_SOURCE_DIR}/scripts/embed.cmake)
add_custom_command(OUTPUT bench_headers.c DEPENDS ${bench_headers} ${embed} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=bench_headers.c
                           "-DFILES=${bench_headers}" -P ${embed})
add_library(bench_main STATIC ${bench_sources} bench_headers.c)
target_link_libraries(bench_main run_options ${CMAKE_DL_LIBS}
                      -Wl,--wrap=rx_ring_put,--wrap=dispatch_step,--wrap=rx_queue_release)
gpucap_program(gpucap-bench bin bench_main)

if(NOT BUILD_TESTING)
  return()
endif()

add_library(match_many_main STATIC tools/match_many.c)
target_link_libraries(match_many_main pipeline)
gpucap_program(match-many libexec/gpucap match_many_main)

add_library(memif_peer_main STATIC tools/memif_peer.c)
target_link_libraries(memif_peer_main dpdk PkgConfig::PCAP)
gpucap_program(memif-peer libexec/gpucap memif_peer_main)

add_library(fake-nic MODULE tools/fake_nic.c)
target_link_libraries(fake-nic dpdk PkgConfig::JANSSON ${CMAKE_DL_LIBS})
set_target_properties(fake-nic PROPERTIES GPUCAP_DPDK "${DPDK_SHARED}" PREFIX ""
                      LIBRARY_OUTPUT_DIRECTORY ${GPUCAP_LIBEXEC})

if(TARGET backend_cuda)
  add_executable(lesser-gpu-worker ${PROJECT_SOURCE_DIR}/daemon/programs/worker_main.c
                 tools/lesser_gpu.c)
  target_include_directories(lesser-gpu-worker SYSTEM PRIVATE ${CUDA_INCLUDE})
  target_link_libraries(lesser-gpu-worker -Wl,--as-needed backend_cuda
                        -Wl,--wrap=cudaHostRegister,--wrap=cudaSetDevice,--wrap=cudaDeviceGetAttribute)
  set_target_properties(lesser-gpu-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${GPUCAP_LIBEXEC})
  add_dependencies(bundle lesser-gpu-worker)
endif()

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
add_custom_target(unit-tests)
file(GLOB unit_sources CONFIGURE_DEPENDS unit/test_*.c)
if(TARGET backend_cuda)
  list(APPEND unit_sources unit/cuda/test_joint.c)
endif()
foreach(source IN LISTS unit_sources)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} pipeline PkgConfig::CMOCKA)
  set_target_properties(${name} PROPERTIES GPUCAP_DPDK "${DPDK_SHARED}"
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
  target_compile_definitions(${name} PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
  add_dependencies(unit-tests ${name})
  if(GPUCAP_SANITIZE STREQUAL thread AND name MATCHES "^test_(query|regexes|strings|cross_segment)$")
    continue() # They have one thread, and are slow.
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 120)
endforeach()
if(TARGET backend_cuda)
  target_sources(test_joint PRIVATE ${PROJECT_SOURCE_DIR}/daemon/worker/cuda/joint.c)
  target_include_directories(test_joint SYSTEM PRIVATE ${CUDA_INCLUDE})
endif()

# The GPU tests are apart so that ctest itself reports them as skipped where there is no GPU.
find_program(PYTEST NAMES pytest-3 pytest)
# Many tests mostly wait, but under a sanitizer they are busier.
set(workers 4)
if(GPUCAP_SANITIZE)
  set(workers 3)
endif()
set(pytest ${PYTEST} -q -rfEs -n ${workers} -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/e2e)
set(selection -m "not gpu and not guest")
if(GPUCAP_SANITIZE STREQUAL thread)
  # The rest would take too long. PoCL is not built with the sanitizer, which then misjudges it.
  set(selection -m "races and not gpu" -k "not pocl")
elseif(GPUCAP_SANITIZE)
  # All would take too long. Filters' own code is not instrumented, so their tests gain nothing.
  set(spared pocl test_kernel_kit test_kernel_compile test_kernel_macros test_kernel_headers
      test_kernel_helpers test_filters test_anonymize test_parser test_bench test_install
      largest_list fifty_kills thousand_reloads test_suricata thousand_objects store_that_hangs
      what_tshark_gives one_entry_too_many test_guides test_manual_names test_released_interface)
  list(JOIN spared " or " spared)
  list(APPEND selection -k "not (${spared})" --most-cases=1)
endif()
add_test(NAME e2e COMMAND ${pytest} ${selection})
add_test(NAME e2e_gpu COMMAND ${pytest} -m gpu)
set_tests_properties(e2e e2e_gpu PROPERTIES LABELS e2e TIMEOUT 2100 RUN_SERIAL ON ENVIRONMENT
                     "GPUCAP_BIN=${PROJECT_BINARY_DIR}/bin;PYTHONDONTWRITEBYTECODE=1")
set_tests_properties(e2e_gpu PROPERTIES SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in ")
