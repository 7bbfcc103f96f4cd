integer(c_int) function look() bind(c)
  use iso_c_binding
  real(8) :: plain(3), shifted(-1:1)
  integer :: table(2, 3)
  real(8), allocatable :: grown(:)
  plain = (/ 10, 20, 30 /)
  shifted = plain + 1
  table = reshape((/ 11, 21, 12, 22, 13, 23 /), (/ 2, 3 /))
  allocate(grown(2:3))
  grown = (/ 5, 6 /)
  call view(table(2:1:-1, 3:1:-2), plain(3:1:-1), plain)
  look = table(2, 3)
contains
  subroutine view(both, backwards, open_ended)
    integer :: both(:, :)
    real(8) :: backwards(:), open_ended(*)
    print *, both, backwards  ! @look
  end subroutine
end function
