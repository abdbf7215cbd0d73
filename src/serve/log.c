#include "serve/log.h"

#include <stdlib.h>
#include <string.h>

#include "base/escape.h"
#include "base/text.h"
#include "result/message.h"

enum { LINE_SIZE = 1200, MOST_HELD_BYTES = 1 << 20 };

struct outbox *server_log_open(int fd)
{
	return outbox_new(fd, (struct outbox_terms){MOST_HELD_BYTES, .tells_of_loss = true});
}

void server_log(struct outbox *log, const char *format, ...)
{
	char text[LINE_SIZE];
	char *safe;
	char *line;

	FORMAT_MESSAGE(text, format);
	safe = escape_terminal(text);
	line = safe ? string_format("warpguard: %s\n", safe) : NULL;
	if (line)
		(void)outbox_send(log, (struct slice){(const uint8_t *)line, strlen(line)});
	free(line);
	free(safe);
}
