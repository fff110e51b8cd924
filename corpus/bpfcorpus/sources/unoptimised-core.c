/* A CO-RE access in a function that isn't optimised. It needs -g, and release 10. */
struct task { long state, pid; } __attribute__((preserve_access_index));

#if __has_attribute(preserve_access_index)
__attribute__((optnone, noinline)) long pid_of(struct task *task) { return task->pid; }
#endif
long state_of(struct task *task) { return task->state; }
