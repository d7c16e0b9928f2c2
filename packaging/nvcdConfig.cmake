# Gives the target nvcd::nvcd, and the paths nvcd_HOOK and nvcd_FORTRAN_MODULE.
get_filename_component(_nvcd_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(nvcd_HOOK "${_nvcd_prefix}/lib/libnvcd_hook.so")
set(nvcd_FORTRAN_MODULE "${_nvcd_prefix}/include/nvcd.f90")

if(NOT TARGET nvcd::nvcd)
  add_library(nvcd::nvcd SHARED IMPORTED)
  set_target_properties(nvcd::nvcd PROPERTIES
    IMPORTED_LOCATION "${_nvcd_prefix}/lib/libnvcd.so"
    IMPORTED_SONAME libnvcd.so
    INTERFACE_INCLUDE_DIRECTORIES "${_nvcd_prefix}/include")
endif()
unset(_nvcd_prefix)
