# CPack reads this as it starts. Its own use of dpkg-shlibdeps would take in the CUDA worker, and
# with it CUDA, which is optional; and it cannot see what is loaded or run later.

list(TRANSFORM CPACK_GPUCAP_PROGRAMS PREPEND ${CPACK_GPUCAP_BUILD}/bin/ OUTPUT_VARIABLE programs)
# dpkg-shlibdeps works only beside a debian/control.
set(folder ${CPACK_GPUCAP_BUILD}/shlibdeps)
file(WRITE ${folder}/debian/control "")
execute_process(COMMAND dpkg-shlibdeps -O ${programs}
                        ${CPACK_GPUCAP_BUILD}/libexec/gpucap/gpucap-worker-cpu
                WORKING_DIRECTORY ${folder} RESULT_VARIABLE failure ERROR_VARIABLE remarks
                OUTPUT_VARIABLE libraries OUTPUT_STRIP_TRAILING_WHITESPACE)
if(failure)
  message(FATAL_ERROR "dpkg-shlibdeps failed (${failure}): ${remarks}")
endif()
string(REPLACE "shlibs:Depends=" "" libraries "${libraries}")

# DPDK's drivers are plug-ins, in packages that end in its ABI's number.
if(NOT libraries MATCHES "librte-eal([0-9]+)")
  message(FATAL_ERROR "The package must be built against the distribution's libdpdk-dev.")
endif()
set(drivers bus-pci bus-vdev mempool-ring net-af-xdp net-memif net-null net-pcap net-ring)
list(TRANSFORM drivers REPLACE ".+" "librte-\\0${CMAKE_MATCH_1}")

# The CPU back end compiles filters as it runs.
string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS "${libraries}" ${drivers} gcc libc6-dev
       "systemd | systemd-sysusers")
# The tools that bind a NIC, every NIC's driver, and what prints packets for -X and its kin.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "dpdk, librte-meta-net, logrotate, ocl-icd-libopencl1, tcpdump, unzip")
