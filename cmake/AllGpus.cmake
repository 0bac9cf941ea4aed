# Sets `out` to the architectures of a package: machine code for each generation from Turing to
# Blackwell that this nvcc knows, and Turing's PTX, which a driver can compile for any later GPU.
function(penstock_all_gpus out)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code OUTPUT_VARIABLE known
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[0-9]+" known "${known}")
  set(architectures 75)
  foreach(each IN ITEMS 80 86 89 90 100 120)
    if(each IN_LIST known)
      list(APPEND architectures ${each}-real)
    else()
      message(STATUS "Penstock: this toolkit has no sm_${each}, so those GPUs will use PTX")
    endif()
  endforeach()
  set(${out} ${architectures} PARENT_SCOPE)
endfunction()
