# gpucap_program(NAME FOLDER LIBRARY) makes a program that uses the host's DPDK and its drivers, and
# for the target "bundle", the same program with one library that holds DPDK and some drivers.

# Each is taken whole, if this DPDK has it. What they need in turn comes from its own list.
set(dpdk_parts
    bpf eal ethdev kvargs log mbuf mempool net pci ring timer
    bus_auxiliary bus_pci bus_vdev common_mlx5 mempool_ring
    net_af_xdp net_memif net_null net_pcap net_ring
    net_bnxt net_e1000 net_ena net_i40e net_iavf net_ice net_igc net_ixgbe net_mlx5 net_virtio
    net_vmxnet3)

# Code links "dpdk"; each program's property GPUCAP_DPDK says which libraries that means.
add_library(dpdk INTERFACE)
target_include_directories(dpdk SYSTEM INTERFACE ${DPDK_INCLUDE_DIRS})
target_link_directories(dpdk INTERFACE ${DPDK_LIBRARY_DIRS})
list(JOIN DPDK_CFLAGS_OTHER " " dpdk_flags)
target_compile_options(dpdk INTERFACE "SHELL:${dpdk_flags}")
target_compile_definitions(dpdk INTERFACE ALLOW_EXPERIMENTAL_API)
target_link_libraries(dpdk INTERFACE "$<TARGET_PROPERTY:GPUCAP_DPDK>")
list(JOIN DPDK_LDFLAGS " " DPDK_SHARED)
string(APPEND DPDK_SHARED " -lrte_bus_vdev")

add_custom_target(bundle)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/empty.c CONTENT "typedef int nothing;\n")

list(TRANSFORM dpdk_parts REPLACE ".+" "-l:librte_\\0.a")
list(TRANSFORM DPDK_STATIC_LIBRARIES PREPEND -l OUTPUT_VARIABLE dpdk_installed)
foreach(library IN LISTS dpdk_installed)
  if(library IN_LIST dpdk_parts)
    list(APPEND dpdk_whole ${library})
  elseif(library MATCHES "^-l:librte_")
    list(APPEND dpdk_rest ${library})
  elseif(NOT library MATCHES "^-lrte_")
    list(APPEND dpdk_system ${library})
  endif()
endforeach()
# DPDK has an inner function of this name, which must not displace libpcap's.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/hidden.map CONTENT "{ local: bpf_validate; };\n")
add_library(gpucap-dpdk SHARED EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.c)
target_link_directories(gpucap-dpdk PRIVATE ${DPDK_LIBRARY_DIRS})
target_link_libraries(gpucap-dpdk PRIVATE -Wl,--whole-archive ${dpdk_whole} -Wl,--no-whole-archive
                      -Wl,--start-group ${dpdk_rest} -Wl,--end-group
                      -Wl,--as-needed,-z,defs,-Bsymbolic-functions ${dpdk_system}
                      -Wl,--version-script,${PROJECT_BINARY_DIR}/hidden.map)
set_target_properties(gpucap-dpdk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bundled)

function(gpucap_program name folder library)
  add_executable(${name} ${PROJECT_BINARY_DIR}/empty.c)
  target_link_libraries(${name} ${library})
  if(GPUCAP_SANITIZE MATCHES address)
    target_sources(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests/tools/fork_gate.c)
  endif()
  set_target_properties(${name} PROPERTIES GPUCAP_DPDK "${DPDK_SHARED}"
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})

  add_executable(${name}-bundled EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/empty.c)
  target_link_libraries(${name}-bundled ${library})
  add_dependencies(${name}-bundled gpucap-dpdk)
  set_target_properties(${name}-bundled PROPERTIES OUTPUT_NAME ${name}
                        GPUCAP_DPDK "${PROJECT_BINARY_DIR}/bundled/libgpucap-dpdk.so"
                        BUILD_RPATH ${PROJECT_BINARY_DIR}/bundled
                        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bundled/${folder})
  add_dependencies(bundle ${name}-bundled)
endfunction()
