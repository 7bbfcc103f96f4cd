module geometry
  implicit none
contains
  function square(x) result(y)
    real(8), intent(in) :: x
    real(8) :: y
    y = x * x ! @square
  end function square
end module geometry

subroutine norm(a, n, m, total)
  use geometry
  implicit none
  integer, intent(in) :: n, m
  real(8), intent(in) :: a(n, m)
  real(8), intent(out) :: total
  integer :: i, j
  total = 0 ! @norm
  do j = 1, m ! @outer
    do i = 1, n ! @inner
      total = total + square(a(i, j)) ! @add
    end do
  end do
end subroutine norm
