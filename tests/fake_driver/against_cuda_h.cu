/* Compiled as C. It compiles only if our declarations are cuda.h's. */
#define __CUDA_API_VERSION_INTERNAL /* every version of each function, under its own name */
#include <cuda.h>

#include "runtime/driver_api.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

/* A _ptsz form has the signature of the plain one, which cuda.h declares. */
#undef ALSO_PER_THREAD
#define ALSO_PER_THREAD(X, name, ...) X(name, __VA_ARGS__)

#define SAME_FUNCTION(name, ...)                                                                             \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult(__VA_ARGS__)), #name);
DRIVER_HOOKS(SAME_FUNCTION)
DRIVER_QUERIES(SAME_FUNCTION)
DOCTOR_QUERIES(SAME_FUNCTION)

#define SAME(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #ours)
#define SAME_FIELD(ours, field, theirs, their_field)                                                         \
	SAME(offsetof(struct ours, field), offsetof(theirs, their_field))

SAME(DRIVER_OK, CUDA_SUCCESS);
SAME(DRIVER_NOT_INITIALIZED, CUDA_ERROR_NOT_INITIALIZED);
SAME(DRIVER_DEINITIALIZED, CUDA_ERROR_DEINITIALIZED);
SAME(DRIVER_INVALID_CONTEXT, CUDA_ERROR_INVALID_CONTEXT);
SAME(DRIVER_NOT_FOUND, CUDA_ERROR_NOT_FOUND);
SAME(DRIVER_ILLEGAL_ADDRESS, CUDA_ERROR_ILLEGAL_ADDRESS);
SAME(DRIVER_CONTEXT_DESTROYED, CUDA_ERROR_CONTEXT_IS_DESTROYED);
SAME(DRIVER_ASSERT, CUDA_ERROR_ASSERT);
SAME(DRIVER_ALREADY_REGISTERED, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
SAME(DRIVER_STACK_ERROR, CUDA_ERROR_HARDWARE_STACK_ERROR);
SAME(DRIVER_LAUNCH_FAILED, CUDA_ERROR_LAUNCH_FAILED);
SAME(DEVICE_SM_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
SAME(DEVICE_SM_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
SAME(LIMIT_STACK_SIZE, CU_LIMIT_STACK_SIZE);
SAME(REGISTER_PORTABLE, CU_MEMHOSTREGISTER_PORTABLE);
SAME(REGISTER_DEVICE_MAP, CU_MEMHOSTREGISTER_DEVICEMAP);
SAME(CAPTURE_MODE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
SAME(CAPTURE_STATUS_NONE, CU_STREAM_CAPTURE_STATUS_NONE);
SAME(DRIVER_INVALID_HANDLE, CUDA_ERROR_INVALID_HANDLE);
SAME(DRIVER_CAPTURE_IMPLICIT, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
SAME(WRITE_AFTER_BARRIER, CU_STREAM_WRITE_VALUE_DEFAULT);
SAME(STREAM_LEGACY, CU_STREAM_LEGACY);
SAME(STREAM_PER_THREAD, CU_STREAM_PER_THREAD);
SAME(LIBRARY_BINARY_IS_PRESERVED, CU_LIBRARY_BINARY_IS_PRESERVED);
SAME(NODE_KERNEL, CU_GRAPH_NODE_TYPE_KERNEL);
SAME(NODE_GRAPH, CU_GRAPH_NODE_TYPE_GRAPH);
SAME(NODE_CONDITIONAL, CU_GRAPH_NODE_TYPE_CONDITIONAL);
SAME(INSTANTIATE_DEVICE_LAUNCH, CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH);
SAME(DRIVER_INVALID_VALUE, CUDA_ERROR_INVALID_VALUE);
SAME(DRIVER_NOT_READY, CUDA_ERROR_NOT_READY);
SAME(DRIVER_NOT_PERMITTED, CUDA_ERROR_NOT_PERMITTED);
SAME(DRIVER_NOT_SUPPORTED, CUDA_ERROR_NOT_SUPPORTED);
SAME(ATTRIBUTE_IGNORE, CU_LAUNCH_ATTRIBUTE_IGNORE);
SAME(ATTRIBUTE_CLUSTER, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
SAME(ATTRIBUTE_DEVICE_UPDATABLE, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE);
SAME(EXTRA_BUFFER, CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT);
SAME(EXTRA_SIZE, CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT);
SAME(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
SAME(EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING);
SAME(MEMORY_PINNED, CU_MEM_ALLOCATION_TYPE_PINNED);
SAME(MEMORY_ON_DEVICE, CU_MEM_LOCATION_TYPE_DEVICE);
SAME(MEMORY_READ_WRITE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
SAME(GRANULARITY_MINIMUM, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
SAME(PEER_NATIVE_ATOMICS, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED);
SAME(JIT_MAX_REGISTERS, CU_JIT_MAX_REGISTERS);
SAME(JIT_THREADS_PER_BLOCK, CU_JIT_THREADS_PER_BLOCK);
SAME(JIT_WALL_TIME, CU_JIT_WALL_TIME);
SAME(JIT_INFO_LOG, CU_JIT_INFO_LOG_BUFFER);
SAME(JIT_INFO_LOG_SIZE, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES);
SAME(JIT_ERROR_LOG, CU_JIT_ERROR_LOG_BUFFER);
SAME(JIT_ERROR_LOG_SIZE, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
SAME(JIT_OPTIMIZATION_LEVEL, CU_JIT_OPTIMIZATION_LEVEL);
SAME(JIT_TARGET, CU_JIT_TARGET);
SAME(JIT_DEBUG_INFO, CU_JIT_GENERATE_DEBUG_INFO);
SAME(JIT_LOG_VERBOSE, CU_JIT_LOG_VERBOSE);
SAME(JIT_LINE_INFO, CU_JIT_GENERATE_LINE_INFO);
SAME(JIT_CACHE_MODE, CU_JIT_CACHE_MODE);
SAME(JIT_POSITION_INDEPENDENT, CU_JIT_POSITION_INDEPENDENT_CODE);
SAME(JIT_MIN_BLOCKS, CU_JIT_MIN_CTA_PER_SM);
SAME(JIT_MAX_THREADS, CU_JIT_MAX_THREADS_PER_BLOCK);
SAME(JIT_OVERRIDE_DIRECTIVES, CU_JIT_OVERRIDE_DIRECTIVE_VALUES);

SAME(sizeof(struct device_launch), sizeof(CUDA_LAUNCH_PARAMS));
SAME(sizeof(struct kernel_node), sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
SAME(sizeof(struct launch_config), sizeof(CUlaunchConfig));
SAME(sizeof(struct launch_attribute), sizeof(CUlaunchAttribute));
SAME(sizeof(union attribute_value), sizeof(CUkernelNodeAttrValue));
SAME(sizeof(struct node_params), sizeof(CUgraphNodeParams));
SAME(sizeof(struct memory_properties), sizeof(CUmemAllocationProp));
SAME(sizeof(struct memory_access), sizeof(CUmemAccessDesc));
SAME(EDGE_DATA_SIZE, sizeof(CUgraphEdgeData));
SAME(offsetof(struct kernel_node, kernel), sizeof(CUDA_KERNEL_NODE_PARAMS_v1));

#define SAME_SHAPE(ours, start, theirs, prefix)                                                              \
	SAME_FIELD(ours, start[0], theirs, prefix gridDimX);                                                 \
	SAME_FIELD(ours, start[3], theirs, prefix blockDimX);                                                \
	SAME_FIELD(ours, start[6], theirs, prefix sharedMemBytes)

SAME_SHAPE(launch_config, shape, CUlaunchConfig, );
SAME_SHAPE(device_launch, shape, CUDA_LAUNCH_PARAMS, );
SAME_SHAPE(kernel_node, shape, CUDA_KERNEL_NODE_PARAMS_v1, );
SAME_SHAPE(kernel_node, shape, CUDA_KERNEL_NODE_PARAMS_v2, );
SAME_SHAPE(node_params, kernel.shape, CUgraphNodeParams, kernel.);
SAME_FIELD(launch_config, attributes, CUlaunchConfig, attrs);
SAME_FIELD(launch_config, attribute_count, CUlaunchConfig, numAttrs);
SAME_FIELD(launch_attribute, value.cluster[0], CUlaunchAttribute, value.clusterDim.x);
SAME_FIELD(launch_attribute, value.cluster[2], CUlaunchAttribute, value.clusterDim.z);
SAME_FIELD(launch_attribute, value.device_updatable, CUlaunchAttribute,
           value.deviceUpdatableKernelNode.deviceUpdatable);
SAME_FIELD(memory_properties, location, CUmemAllocationProp, location.type);
SAME_FIELD(memory_properties, device, CUmemAllocationProp, location.id);
SAME_FIELD(memory_access, device, CUmemAccessDesc, location.id);
SAME_FIELD(memory_access, flags, CUmemAccessDesc, flags);
SAME_FIELD(device_launch, arguments, CUDA_LAUNCH_PARAMS, kernelParams);
SAME_FIELD(kernel_node, arguments, CUDA_KERNEL_NODE_PARAMS_v2, kernelParams);
SAME_FIELD(kernel_node, extra, CUDA_KERNEL_NODE_PARAMS_v2, extra);
SAME_FIELD(node_params, kernel.extra, CUgraphNodeParams, kernel.extra);
SAME_FIELD(launch_config, stream, CUlaunchConfig, hStream);
SAME_FIELD(device_launch, function, CUDA_LAUNCH_PARAMS, function);
SAME_FIELD(device_launch, stream, CUDA_LAUNCH_PARAMS, hStream);
SAME_FIELD(kernel_node, function, CUDA_KERNEL_NODE_PARAMS_v1, func);
SAME_FIELD(kernel_node, function, CUDA_KERNEL_NODE_PARAMS_v2, func);
SAME_FIELD(kernel_node, kernel, CUDA_KERNEL_NODE_PARAMS_v2, kern);
SAME_FIELD(kernel_node, context, CUDA_KERNEL_NODE_PARAMS_v2, ctx);
SAME_FIELD(node_params, type, CUgraphNodeParams, type);
SAME_FIELD(node_params, kernel.function, CUgraphNodeParams, kernel.func);
SAME_FIELD(node_params, kernel.kernel, CUgraphNodeParams, kernel.kern);
SAME_FIELD(node_params, kernel.context, CUgraphNodeParams, kernel.ctx);
SAME_FIELD(node_params, child, CUgraphNodeParams, graph.graph);
SAME_FIELD(node_params, conditional.size, CUgraphNodeParams, conditional.size);
SAME_FIELD(node_params, conditional.bodies, CUgraphNodeParams, conditional.phGraph_out);
SAME_FIELD(instantiate_params, flags, CUDA_GRAPH_INSTANTIATE_PARAMS, flags);
