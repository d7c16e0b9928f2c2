! gfortran $(pkg-config --variable=fortran_module nvcd) regions.f90 $(pkg-config --libs nvcd)
program regions
  use nvcd
  implicit none
  double precision :: warps

  call nvcd_begin("solve")
  call solve()  ! launches kernels, by CUDA Fortran, OpenACC or any other means
  call nvcd_end()
  if (nvcd_read("sm__warps_launched", warps) == nvcd_exact) print "(i0, a)", nint(warps), " warps"
end program
