# A static library for each folder. Each links only those before it, as its includes do.
function(module name)
  cmake_parse_arguments(PARSE_ARGV 1 module "" "" "FILES;USES")
  file(GLOB sources CONFIGURE_DEPENDS ${module_FILES})
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${module_USES})
endfunction()

module(base FILES base/*.c USES Threads::Threads PkgConfig::JANSSON)
module(config FILES config/*.c USES base)
module(config_file FILES config/file/*.c USES config PkgConfig::CONFIG)
module(stats FILES stats/*.c USES config)
module(block FILES block/*.c USES stats PkgConfig::PCAP)
module(parse FILES parse/*.c USES config PkgConfig::NETTLE)
module(s3 FILES s3/*.c USES config PkgConfig::S3 PkgConfig::NETTLE)
module(port FILES port/*.c port/*/*.c USES config block dpdk PkgConfig::NUMA)
module(capture FILES capture/*.c capture/*/*.c
       USES parse block s3 PkgConfig::RECORDER PkgConfig::CODECS BZip2::BZip2)
module(rules FILES rules/*.c USES config block)
module(lists FILES lists/*.c lists/*/*.c USES config block PkgConfig::HYPERSCAN PkgConfig::ZLIB ${CSV_LIBRARY})
module(flow FILES flow/*.c flow/*/*.c USES parse lists rules PkgConfig::NGHTTP2)
module(worker FILES worker/*.c USES lists)
module(events FILES events/*.c USES capture PkgConfig::SERVICE)
module(output FILES output/*.c USES stats capture)
module(datapath FILES datapath/*.c USES flow)
module(ruleset FILES ruleset/*.c USES output port datapath worker)
module(supervisor FILES supervisor/*.c USES ruleset)
module(pipeline FILES pipeline/*.c USES supervisor)
module(service FILES service/*.c USES pipeline events config_file PkgConfig::SERVICE)

module(options FILES programs/options.c USES config)
module(run_options FILES programs/shared_options.c programs/stats_file.c
       USES options pipeline)
module(gpucap_main FILES programs/gpucap.c programs/gpucap_options.c programs/input_options.c
       programs/output_options.c programs/print_options.c programs/printer.c
       programs/foreign_options.c
       USES run_options service)
module(gpucapd_main FILES programs/gpucapd.c USES run_options service)
gpucap_program(gpucap bin gpucap_main)
gpucap_program(gpucapd bin gpucapd_main)

module(client FILES programs/client/*.c USES options capture rules config_file)
module(gpucapctl_main FILES programs/ctl/*.c programs/remote/*.c USES client stats PkgConfig::NCURSES m)
module(extcap_main FILES programs/extcap.c USES client)
gpucap_program(gpucapctl bin gpucapctl_main)
gpucap_program(gpucap-extcap bin extcap_main)

# One executable for each back end, so that only that one depends on its libraries.
function(worker backend)
  file(GLOB device_code CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/*/*.h block/batch.h
       block/flow_metadata.h block/undecoded.h rules/device/*.h lists/device/*.h flow/device/*.h worker/device/*.h
       worker/${backend}/device/*.h)
  set(embedded ${CMAKE_CURRENT_BINARY_DIR}/device_headers_${backend}.c)
  set(embed ${PROJECT_SOURCE_DIR}/scripts/embed.cmake)
  add_custom_command(OUTPUT ${embedded} DEPENDS ${device_code} ${embed} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=${embedded}
                             "-DFILES=${device_code}" -P ${embed})
  file(GLOB sources CONFIGURE_DEPENDS worker/${backend}/*.c)
  add_library(backend_${backend} OBJECT ${sources} ${embedded})
  target_link_libraries(backend_${backend} worker PkgConfig::SECCOMP ${CMAKE_DL_LIBS} ${ARGN})
  add_executable(gpucap-worker-${backend} programs/worker_main.c)
  target_link_libraries(gpucap-worker-${backend} -Wl,--as-needed backend_${backend})
  set_target_properties(gpucap-worker-${backend} PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${GPUCAP_LIBEXEC})
  add_dependencies(bundle gpucap-worker-${backend})
endfunction()

worker(cpu)

# For --debug, gpucap holds this back end itself.
target_link_libraries(gpucap backend_cpu)
target_link_libraries(gpucap-bundled backend_cpu)

pkg_check_modules(OPENCL IMPORTED_TARGET OpenCL)
if(OPENCL_FOUND)
  worker(opencl PkgConfig::OPENCL)
else()
  message(NOTICE "The OpenCL back end is left out, since ocl-icd-opencl-dev is not installed.")
endif()

if(GPUCAP_CUDA)
  set(cuda_places HINTS ENV CUDA_PATH ENV CUDA_HOME PATHS /usr/local/cuda /opt/cuda)
  find_path(CUDA_INCLUDE nvrtc.h ${cuda_places} PATH_SUFFIXES include)
  find_library(CUDA_RUNTIME libcudart_static.a ${cuda_places} PATH_SUFFIXES lib64 lib)
  find_library(CUDA_NVRTC nvrtc ${cuda_places} PATH_SUFFIXES lib64 lib)
endif()
if(GPUCAP_CUDA AND CUDA_INCLUDE AND CUDA_RUNTIME AND CUDA_NVRTC)
  file(STRINGS ${CUDA_INCLUDE}/cuda_runtime_api.h cuda_is_recent REGEX cudaLibraryLoadData)
endif()
if(cuda_is_recent)
  # DT_RPATH rather than DT_RUNPATH, since NVRTC loads its builtins library by itself.
  worker(cuda ${CUDA_RUNTIME} ${CUDA_NVRTC} rt -Wl,--disable-new-dtags)
  target_include_directories(backend_cuda SYSTEM PRIVATE ${CUDA_INCLUDE})
else()
  file(REMOVE ${GPUCAP_LIBEXEC}/gpucap-worker-cuda)
  message(NOTICE "No CUDA toolkit (12.8 or later) is in use, so the CUDA back end is left out and "
                 "filters will run on the CPU. CUDA_PATH names a toolkit's folder.")
endif()
