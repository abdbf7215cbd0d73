/* Every way in which C takes a function's address, or leaves it alone. The names say which. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEPT __attribute__((noinline))
#define DISTINCT(name, factor)                                                                               \
	KEPT static int name(int x)                                                                          \
	{                                                                                                    \
		return sink = x * (factor) + sink;                                                           \
	}

typedef int (*operation)(int);

static volatile int sink;
static volatile operation chosen;

DISTINCT(taken_by_code, 3)
DISTINCT(taken_by_data, 5)
DISTINCT(taken_by_constant, 7)
DISTINCT(taken_by_packed, 11)
DISTINCT(taken_by_thread, 13)
DISTINCT(taken_by_resolver, 17)
DISTINCT(taken_in_loop, 19)
DISTINCT(taken_by_switch, 23)
DISTINCT(never_called_directly, 29)
DISTINCT(never_tail_called, 31)

static volatile operation in_data = taken_by_data;
static const operation in_constant[] = {taken_by_constant, abs, taken_by_data};
static volatile __thread operation in_thread = taken_by_thread;
static volatile struct __attribute__((packed)) {
	char tag;
	operation call;
} in_packed = {1, taken_by_packed};

__attribute__((used)) static operation taken_as_resolver(void)
{
	return taken_by_resolver;
}

int resolved(int x) __attribute__((ifunc("taken_as_resolver")));

__attribute__((constructor)) static void taken_as_constructor(void)
{
	sink = getenv("SHAPES") != NULL;
}

__attribute__((destructor)) static void taken_as_destructor(void)
{
	sink = 2;
}

__attribute__((cold, noinline, noreturn)) static void never_returning(int x)
{
	exit(x);
}

/* GCC moves the cases that fail to a cold part, which only the table leads to. */
KEPT static int never_switching(unsigned x)
{
	switch (x & 7) {
	case 0:
		return puts("zero") + 1;
	case 1:
		never_returning(sink);
	case 2:
		return putchar('2') * 3;
	case 3:
		never_returning(sink + 3);
	case 4:
		chosen = taken_by_switch;
		return 9;
	case 5:
		return never_tail_called(sink);
	case 6:
		return sink * 11;
	default:
		return getchar() - 4;
	}
}

KEPT static int never_threading(const char *program)
{
	static const void *const labels[] = {&&add, &&twice, &&end};
	int value = 0;

	goto *labels[*program++ % 3];
add:
	value += sink;
	goto *labels[*program++ % 3];
twice:
	value *= putchar('*');
	goto *labels[*program++ % 3];
end:
	return value;
}

int main(int argc, char **argv)
{
	chosen = taken_by_code;
	for (int i = 0; i < argc; i++) {
		sink = never_switching((unsigned)strlen(argv[i]));
		if (sink)
			chosen = taken_in_loop;
	}
	return chosen(1) + in_data(2) + in_constant[argc % 3](3) + in_thread(4) + in_packed.call(5) +
	       resolved(6) + never_called_directly(argc) + never_threading(argv[0]);
}
