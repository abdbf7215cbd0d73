/* Executable graphs. Each keeps a list of its kernels, made when it is instantiated and kept up through
 * updates; launching it launches them all. The program may not use one from two threads at once, so the
 * list needs no lock. */
#include <stdlib.h>

#include "runtime/capture.h"
#include "runtime/context.h"
#include "runtime/driver.h"
#include "runtime/graph_walk.h"
#include "runtime/session.h"
#include "runtime/table.h"

struct exec {
	graph_kernels kernels;
	/* A kernel may launch it, and we would not see that: it counts as running from the start. */
	bool device_launch;
	/* After an update from another graph we can only guess which kernel a node has. */
	bool guessed;
};

static void exec_free(struct exec *exec)
{
	if (exec)
		free(exec->kernels.items);
	free(exec);
}

static struct exec *find(CUgraphExec handle)
{
	struct exec *exec;
	uint64_t value;

	if (table_peek(TABLE_EXECS, handle, &value))
		return (struct exec *)(uintptr_t)value;
	runtime_lock();
	exec = table_get_pointer(TABLE_EXECS, handle);
	runtime_unlock();
	return exec;
}

static void replace(CUgraphExec handle, struct exec *exec)
{
	runtime_lock();
	exec_free(table_get_pointer(TABLE_EXECS, handle));
	if (exec)
		table_put(TABLE_EXECS, handle, (uintptr_t)exec);
	else
		table_remove(TABLE_EXECS, handle);
	runtime_unlock();
}

static void settle(struct exec *exec)
{
	for (size_t i = 0; exec->device_launch && i < exec->kernels.count; i++) {
		struct graph_kernel *entry = &exec->kernels.items[i];

		if (entry->kernel.checked)
			context_prepare(entry->context ? entry->context : context_of(NULL));
		kernel_report_if_uncovered(&entry->kernel);
	}
}

/* Before the driver's call, which may fix the size of each kernel's stack. */
static struct exec *exec_new(CUgraph graph, uint64_t flags)
{
	struct exec *exec = session_must_have(calloc(1, sizeof(*exec)));

	exec->device_launch = flags & INSTANTIATE_DEVICE_LAUNCH;
	if (graph)
		graph_walk(graph, NULL, &exec->kernels);
	for (size_t i = 0; i < exec->kernels.count; i++) {
		const struct graph_kernel *entry = &exec->kernels.items[i];

		if (entry->kernel.checked)
			context_prepare_early(entry->context ? entry->context : context_of(NULL));
	}
	return exec;
}

static CUresult instantiated(struct exec *exec, const CUgraphExec *handle, CUresult result)
{
	if (result != DRIVER_OK) {
		exec_free(exec);
		return result;
	}
	settle(exec);
	replace(*handle, exec);
	return result;
}

CUresult cuGraphInstantiate(CUgraphExec *exec, CUgraph graph, CUgraphNode *culprit, char *log, size_t size)
{
	struct exec *ours = exec_new(graph, 0);

	return instantiated(ours, exec, DRIVER(cuGraphInstantiate)(exec, graph, culprit, log, size));
}

CUresult cuGraphInstantiate_v2(CUgraphExec *exec, CUgraph graph, CUgraphNode *culprit, char *log, size_t size)
{
	struct exec *ours = exec_new(graph, 0);

	return instantiated(ours, exec, DRIVER(cuGraphInstantiate_v2)(exec, graph, culprit, log, size));
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *exec, CUgraph graph, unsigned long long flags)
{
	struct exec *ours = exec_new(graph, flags);

	return instantiated(ours, exec, DRIVER(cuGraphInstantiateWithFlags)(exec, graph, flags));
}

CUresult cuGraphInstantiateWithParams(CUgraphExec *exec, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *params)
{
	struct exec *ours = exec_new(graph, params ? params->flags : 0);

	return instantiated(ours, exec, DRIVER(cuGraphInstantiateWithParams)(exec, graph, params));
}

CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec *exec, CUgraph graph,
                                           CUDA_GRAPH_INSTANTIATE_PARAMS *params)
{
	struct exec *ours = exec_new(graph, params ? params->flags : 0);

	return instantiated(ours, exec, DRIVER(cuGraphInstantiateWithParams_ptsz)(exec, graph, params));
}

CUresult cuGraphExecDestroy(CUgraphExec exec)
{
	replace(exec, NULL);
	return DRIVER(cuGraphExecDestroy)(exec);
}

/* Where we guess, an uncovered kernel stays on the list until it has been reported. */
static bool may_drop(const struct exec *exec, const struct graph_kernel *entry)
{
	return !exec->guessed || !entry->kernel.unreported;
}

static CUresult set_kernel(CUresult result, CUgraphExec handle, CUgraphNode node,
                           const struct kernel_node *params)
{
	struct exec *exec = result == DRIVER_OK ? find(handle) : NULL;
	struct graph_kernel fresh;
	size_t i = 0;

	if (!exec)
		return result;
	fresh = graph_kernel_of(node, params);
	while (i < exec->kernels.count &&
	       (exec->kernels.items[i].node != node || !may_drop(exec, &exec->kernels.items[i])))
		i++;
	if (i < exec->kernels.count)
		exec->kernels.items[i].kernel = fresh.kernel;
	else
		graph_kernels_add(&exec->kernels, fresh);
	settle(exec);
	return result;
}

static CUresult set_child(CUresult result, CUgraphExec handle, CUgraphNode node, CUgraph child)
{
	struct exec *exec = result == DRIVER_OK ? find(handle) : NULL;
	size_t kept = 0;

	if (!exec)
		return result;
	for (size_t i = 0; i < exec->kernels.count; i++)
		if (exec->kernels.items[i].top != node || !may_drop(exec, &exec->kernels.items[i]))
			exec->kernels.items[kept++] = exec->kernels.items[i];
	exec->kernels.count = kept;
	graph_walk(child, node, &exec->kernels);
	settle(exec);
	return result;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec exec, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *params)
{
	struct kernel_node whole = {.function = params ? params->function : NULL};

	return set_kernel(DRIVER(cuGraphExecKernelNodeSetParams)(exec, node, params), exec, node, &whole);
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec exec, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS_v2 *params)
{
	return set_kernel(DRIVER(cuGraphExecKernelNodeSetParams_v2)(exec, node, params), exec, node, params);
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec exec, CUgraphNode node, CUgraph child)
{
	return set_child(DRIVER(cuGraphExecChildGraphNodeSetParams)(exec, node, child), exec, node, child);
}

CUresult cuGraphExecNodeSetParams(CUgraphExec exec, CUgraphNode node, CUgraphNodeParams *params)
{
	CUresult result = DRIVER(cuGraphExecNodeSetParams)(exec, node, params);

	if (result == DRIVER_OK && params->type == NODE_KERNEL)
		return set_kernel(result, exec, node, &params->kernel);
	if (result == DRIVER_OK && params->type == NODE_GRAPH)
		return set_child(result, exec, node, params->child);
	return result;
}

CUresult cuGraphNodeSetEnabled(CUgraphExec exec, CUgraphNode node, unsigned enabled)
{
	CUresult result = DRIVER(cuGraphNodeSetEnabled)(exec, node, enabled);
	struct exec *ours = result == DRIVER_OK ? find(exec) : NULL;

	for (size_t i = 0; ours && i < ours->kernels.count; i++)
		if (ours->kernels.items[i].node == node)
			ours->kernels.items[i].disabled = !enabled;
	return result;
}

/* Nodes keep the names that they had in the first graph. The driver pairs them by their edges; we, by order.
 */
static CUresult updated(CUresult result, CUgraphExec handle, CUgraph graph)
{
	struct exec *exec = result == DRIVER_OK ? find(handle) : NULL;
	graph_kernels fresh = {0};

	if (!exec)
		return result;
	graph_walk(graph, NULL, &fresh);
	for (size_t i = 0; i < fresh.count && i < exec->kernels.count; i++) {
		exec->guessed |= fresh.items[i].node != exec->kernels.items[i].node;
		fresh.items[i].node = exec->kernels.items[i].node;
		fresh.items[i].top = exec->kernels.items[i].top;
		fresh.items[i].disabled = exec->kernels.items[i].disabled;
	}
	free(exec->kernels.items);
	exec->kernels = fresh;
	settle(exec);
	return result;
}

CUresult cuGraphExecUpdate(CUgraphExec exec, CUgraph graph, CUgraphNode *culprit,
                           CUgraphExecUpdateResult *outcome)
{
	return updated(DRIVER(cuGraphExecUpdate)(exec, graph, culprit, outcome), exec, graph);
}

CUresult cuGraphExecUpdate_v2(CUgraphExec exec, CUgraph graph, CUgraphExecUpdateResultInfo *outcome)
{
	return updated(DRIVER(cuGraphExecUpdate_v2)(exec, graph, outcome), exec, graph);
}

static bool runs(const struct exec *exec, const struct graph_kernel *entry)
{
	return !entry->disabled || !may_drop(exec, entry);
}

static CUresult launch(cuGraphLaunch_function function, CUgraphExec handle, CUstream stream, CUstream meant)
{
	struct graph_kernel unknown = {.node = NULL};
	struct exec unseen = {.kernels = {&unknown, 1, 1}};
	struct exec *exec = handle ? find(handle) : NULL;
	CUcontext context = context_of(meant);
	CUresult result;

	if (!handle)
		return function(handle, stream);
	if (!exec) {
		unknown.kernel = kernel_unknown("(a graph)");
		exec = &unseen;
	}
	for (size_t i = 0; i < exec->kernels.count; i++) {
		struct graph_kernel *entry = &exec->kernels.items[i];

		if (entry->kernel.checked)
			context_prepare(entry->context ? entry->context : context);
		if (runs(exec, entry))
			kernel_admit(&entry->kernel);
	}
	for (size_t i = 0; i < exec->kernels.count; i++)
		if (runs(exec, &exec->kernels.items[i]))
			kernel_before_launch(&exec->kernels.items[i].kernel);
	result = function(handle, stream);
	for (size_t i = 0; i < exec->kernels.count; i++)
		if (runs(exec, &exec->kernels.items[i]))
			kernel_after_launch(&exec->kernels.items[i].kernel, NULL, result == DRIVER_OK);
	session_memory()->graph_launches += result == DRIVER_OK;
	return result;
}

CUresult cuGraphLaunch(CUgraphExec exec, CUstream stream)
{
	return launch(DRIVER(cuGraphLaunch), exec, stream, stream);
}

CUresult cuGraphLaunch_ptsz(CUgraphExec exec, CUstream stream)
{
	return launch(DRIVER(cuGraphLaunch_ptsz), exec, stream, per_thread(stream));
}
