/* The server's log. A reader who stalls holds up no session. */
#ifndef WARPGUARD_SERVE_LOG_H
#define WARPGUARD_SERVE_LOG_H

#include "base/error.h"
#include "os/outbox.h"

/* NULL when memory ran out. The process must exit after outbox_close(). */
struct outbox *server_log_open(int fd);
/* Logs one line, escaped. Any thread may call this, and it never waits for the reader. */
void server_log(struct outbox *log, const char *format, ...) PRINTF_LIKE(2);

#endif
