! Two dot products of vectors that are spread over the ranks, in one all-reduce, as a Krylov solver takes them.
! The module declares the part of <paddle_dp/c_api.h> that the program uses. The other calls follow the same pattern.
module paddle_dp
  use, intrinsic :: iso_c_binding
  implicit none

  integer(c_int), parameter :: paddle_dp_sum = 0

  type, bind(c) :: dl_data_type
    integer(c_int8_t) :: code, bits
    integer(c_int16_t) :: lanes
  end type

  ! Fortran's first index varies fastest, so give an array's sizes in reverse order.
  type, bind(c) :: dl_tensor
    type(c_ptr) :: data
    integer(c_int) :: device_type = 1, device_id = 0  ! The CPU.
    integer(c_int) :: ndim
    type(dl_data_type) :: dtype = dl_data_type(2, 64, 1)  ! real(c_double)
    type(c_ptr) :: shape, strides = c_null_ptr
    integer(c_int64_t) :: byte_offset = 0
  end type

  type, bind(c) :: communicator_info
    integer(c_int) :: rank, size, local_rank, local_size
    type(c_ptr) :: backend
  end type

  interface
    integer(c_int) function paddle_dp_from_environment(options, world) bind(c)
      import
      type(c_ptr), value :: options
      type(c_ptr), intent(out) :: world
    end function
    integer(c_int) function paddle_dp_info(world, info) bind(c)
      import
      type(c_ptr), value :: world
      type(communicator_info), intent(out) :: info
    end function
    integer(c_int) function paddle_dp_all_reduce(world, tensor, op, work) bind(c)
      import
      type(c_ptr), value :: world, work
      type(dl_tensor) :: tensor  ! With intent(in), gfortran takes the elements to be unchanged too.
      integer(c_int), value :: op
    end function
    subroutine paddle_dp_free(world) bind(c)
      import
      type(c_ptr), value :: world
    end subroutine
    type(c_ptr) function paddle_dp_error_message() bind(c)
      import
    end function
    subroutine puts(text) bind(c)
      import
      type(c_ptr), value :: text
    end subroutine
  end interface

contains

  subroutine check(status)
    integer(c_int), intent(in) :: status
    if (status == 0) return
    call puts(paddle_dp_error_message())
    error stop
  end subroutine
end module

program dot
  use paddle_dp
  implicit none
  type(c_ptr) :: world
  type(communicator_info) :: info
  real(c_double), allocatable :: x(:)
  real(c_double), target :: sums(2)
  integer(c_int64_t), target :: sizes(1) = 2
  type(dl_tensor) :: tensor
  integer :: i

  call check(paddle_dp_from_environment(c_null_ptr, world))
  call check(paddle_dp_info(world, info))

  allocate(x, source=[(real(i, c_double), i = info%rank + 1, 100, info%size)])
  sums = [sum(x), dot_product(x, x)]
  tensor = dl_tensor(data=c_loc(sums), ndim=1, shape=c_loc(sizes))
  call check(paddle_dp_all_reduce(world, tensor, paddle_dp_sum, c_null_ptr))
  print '(a, 2(1x, i0))', 'the sums are', nint(sums)
  call paddle_dp_free(world)
end program
