/* A message is the length of its text, its body, and the text. Descriptors ride on the length.
 *
 * The system calls are made directly: the C library's are cancellation points, and a program may replace
 * them. */
#include "wire/message.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

union control {
	struct cmsghdr header;
	char room[CMSG_SPACE(WIRE_MAX_FDS * sizeof(int))];
};

static bool send_all(int connection, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = syscall(SYS_sendto, connection, (const char *)data + done, size - done,
		                       MSG_NOSIGNAL, NULL, 0);

		if (sent < 0 && errno != EINTR)
			return false;
		done += sent > 0 ? (size_t)sent : 0;
	}
	return true;
}

static bool receive_all(int connection, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got =
			syscall(SYS_recvfrom, connection, (char *)data + done, size - done, 0, NULL, NULL);

		if (got == 0)
			errno = 0;
		if (got <= 0 && errno != EINTR)
			return false;
		done += got > 0 ? (size_t)got : 0;
	}
	return true;
}

bool message_send(int connection, const void *body, size_t size, const struct attachments *attachments)
{
	uint32_t length = attachments->text ? (uint32_t)strnlen(attachments->text, WIRE_MAX_TEXT) : 0;
	union control control = {.room = {0}};
	struct iovec part = {&length, sizeof(length)};
	struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
	ssize_t sent;

	if (attachments->fd_count) {
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(attachments->fd_count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(attachments->fd_count * sizeof(int));
		memcpy(control.room + CMSG_LEN(0), attachments->fds, attachments->fd_count * sizeof(int));
	}
	do
		sent = syscall(SYS_sendmsg, connection, &message, MSG_NOSIGNAL);
	while (sent < 0 && errno == EINTR);
	return sent == sizeof(length) && send_all(connection, body, size) &&
	       send_all(connection, attachments->text, length);
}

static bool receive_length(int connection, void *length, struct attachments *attachments)
{
	union control control = {.room = {0}};
	struct iovec part = {length, sizeof(uint32_t)};
	struct msghdr message = {.msg_iov = &part,
	                         .msg_iovlen = 1,
	                         .msg_control = &control,
	                         .msg_controllen = sizeof(control)};
	ssize_t got;

	do
		got = syscall(SYS_recvmsg, connection, &message, MSG_CMSG_CLOEXEC);
	while (got < 0 && errno == EINTR);
	if (got < 0)
		return false;
	if (message.msg_controllen >= CMSG_LEN(0) && control.header.cmsg_type == SCM_RIGHTS) {
		attachments->fd_count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(attachments->fds, control.room + CMSG_LEN(0), attachments->fd_count * sizeof(int));
	}
	errno = message.msg_flags & MSG_CTRUNC ? EMFILE : 0;
	return got == sizeof(uint32_t) && !errno;
}

static bool receive_text(int connection, uint32_t length, struct attachments *attachments)
{
	if (length > WIRE_MAX_TEXT) {
		errno = EMSGSIZE;
		return false;
	}
	attachments->text = calloc(1, (size_t)length + 1);
	return attachments->text && receive_all(connection, attachments->text, length);
}

static bool receive(int connection, void *body, size_t size, struct attachments *attachments, bool is_bare)
{
	uint32_t length = 0;

	*attachments = (struct attachments){.text = NULL};
	if (receive_length(connection, &length, attachments) && receive_all(connection, body, size) &&
	    (is_bare || receive_text(connection, length, attachments)))
		return true;
	attachments_free(attachments);
	return false;
}

bool message_receive(int connection, void *body, size_t size, struct attachments *attachments)
{
	return receive(connection, body, size, attachments, false);
}

bool message_receive_bare(int connection, void *body, size_t size, struct attachments *attachments)
{
	return receive(connection, body, size, attachments, true);
}

void attachments_free(struct attachments *attachments)
{
	int cause = errno;

	for (size_t i = 0; i < attachments->fd_count; i++)
		(void)syscall(SYS_close, attachments->fds[i]);
	if (attachments->text)
		free(attachments->text);
	*attachments = (struct attachments){.text = NULL};
	errno = cause;
}
