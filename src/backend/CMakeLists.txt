# cpu
#
# gpu
#
# cuda, opencl
