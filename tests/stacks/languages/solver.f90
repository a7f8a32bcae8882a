module solver
    use iso_c_binding
    interface
        subroutine kernels_launch(name, microseconds) bind(c)
            import
            character(kind=c_char) :: name(*)
            integer(c_long), value :: microseconds
        end subroutine
        subroutine kernels_wait() bind(c)
        end subroutine
    end interface
contains
    subroutine relax(cells)
        integer :: cells
        real, volatile :: scratch(cells)
        scratch = 0
        call kernels_launch("fast" // c_null_char, 0_c_long) ! relaxes
        call kernels_wait() ! waits
        scratch = 1
    end subroutine
end module

program heat
    use solver
    do i = 1, 3
        call relax(100 * i) ! steps
    end do
end program
