"""MPICH through ctypes. Rank 2 does what the first argument says, while the others call MPI_Allreduce."""

import ctypes
import os
import sys

WORLD, INT, SUM = 0x44000000, 0x4C000405, 0x58000003
mpi = ctypes.CDLL("libmpich.so.12", ctypes.RTLD_GLOBAL)
mine, total = ctypes.c_int(), ctypes.c_int()
mpi.MPI_Init(None, None)
mpi.MPI_Comm_rank(WORLD, ctypes.byref(mine))
if sys.argv[1] == "pairs":
    pair = ctypes.c_int()
    mpi.MPI_Comm_split(WORLD, mine.value // 2, 0, ctypes.byref(pair))
    while mine.value < 2:
        mpi.MPI_Allreduce(ctypes.byref(mine), ctypes.byref(total), 1, INT, SUM, pair)
    while True:
        mpi.MPI_Barrier(pair)
elif mine.value != 2 or sys.argv[1] == "healthy":
    mpi.MPI_Allreduce(ctypes.byref(mine), ctypes.byref(total), 1, INT, SUM, WORLD)  # @all_reduce
elif sys.argv[1] == "mismatch":
    mpi.MPI_Bcast(ctypes.byref(total), 1, INT, 0, WORLD)  # @broadcast
else:
    os.read(os.pipe()[0], 1)
mpi.MPI_Finalize()
