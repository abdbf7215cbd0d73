// Landing pads and virtual functions.
#include <cstdio>

struct Guard {
	~Guard()
	{
		std::puts("left");
	}
};

struct Base {
	virtual int taken_first();
	virtual int taken_second();
	virtual int taken_third();
};

int Base::taken_first()
{
	return std::puts("first");
}

int Base::taken_second()
{
	return std::puts("second");
}

int Base::taken_third()
{
	return std::puts("third");
}

extern "C" __attribute__((noinline)) void never_throwing(int x)
{
	if (std::getchar() == x)
		throw x;
}

extern "C" __attribute__((noinline)) void never_guarding(int x)
{
	Guard guard;

	never_throwing(x);
}

int main(int argc, char **)
{
	Base *volatile base = new Base;

	never_throwing(argc - 1);
	try {
		never_guarding(argc);
	} catch (int x) {
		return x;
	}
	return base->taken_second();
}
