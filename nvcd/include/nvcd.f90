! nvcd's regions for Fortran. Compile this file with the program, and link with -lnvcd.
! nvcd.h describes each call.
module nvcd
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int, c_null_char
  implicit none
  private
  public :: nvcd_begin, nvcd_end, nvcd_read, nvcd_flush

  integer, parameter, public :: nvcd_exact = 0, nvcd_estimated = 1, nvcd_shared = 2, nvcd_missing = 3

  interface
    subroutine c_begin(name) bind(c, name="nvcd_begin")
      import :: c_char
      character(kind=c_char), intent(in) :: name(*)
    end subroutine

    subroutine nvcd_end() bind(c, name="nvcd_end")
    end subroutine

    subroutine nvcd_flush() bind(c, name="nvcd_flush")
    end subroutine

    integer(c_int) function c_read(metric, value) bind(c, name="nvcd_read")
      import :: c_char, c_double, c_int
      character(kind=c_char), intent(in) :: metric(*)
      real(c_double), intent(out) :: value
    end function
  end interface

contains

  subroutine nvcd_begin(name)
    character(*), intent(in) :: name
    call c_begin(trim(name) // c_null_char)
  end subroutine

  ! Gives the value's quality.
  integer function nvcd_read(metric, value)
    character(*), intent(in) :: metric
    real(c_double), intent(out) :: value
    nvcd_read = c_read(trim(metric) // c_null_char, value)
  end function

end module
