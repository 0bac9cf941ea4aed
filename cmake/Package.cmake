# CPack reads this as it runs.
set(SHLIBDEPS_EXECUTABLE "${CMAKE_CURRENT_LIST_DIR}/shlibdeps.sh")

if(CPACK_PENSTOCK_ONLY_GPUS)
  message(WARNING "This package is only for the CUDA architectures ${CPACK_PENSTOCK_ONLY_GPUS}. "
                  "scripts/package makes one with machine code for Turing to Blackwell.")
endif()
