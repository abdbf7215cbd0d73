#include "evidence/pem.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FILE_LIMIT = 1 << 20 };

void pem_start(void)
{
	(void)OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
}

/* `text` has room for a byte more than the limit. */
static bool read_text(const char *path, char *text, size_t *size, struct error *err)
{
	FILE *in = fopen(path, "re");
	int cause;

	if (!in)
		return FAIL(err, "cannot open: %s", strerror(errno));
	(void)setvbuf(in, NULL, _IONBF, 0);
	*size = fread(text, 1, FILE_LIMIT + 1, in);
	cause = ferror(in) ? errno : 0;
	(void)fclose(in);
	if (cause)
		return FAIL(err, "cannot read: %s", strerror(cause));
	return *size <= FILE_LIMIT || FAIL(err, "it is too large for a file of keys");
}

static bool check_label(const char *label, bool is_private, struct error *err)
{
	if (strcmp(label, is_private ? PEM_STRING_PKCS8INF : PEM_STRING_PUBLIC) == 0)
		return true;
	if (is_private && strcmp(label, PEM_STRING_PUBLIC) == 0)
		return FAIL(err, "it holds a public key; signing needs the .key file");
	if (is_private && strcmp(label, PEM_STRING_PKCS8) == 0)
		return FAIL(err, "the key is encrypted; decrypt it with 'openssl pkey'");
	if (!is_private && strcmp(label, PEM_STRING_PKCS8INF) == 0)
		return FAIL(err, "it holds a private key; trust the .pub file");
	return FAIL(err, "it holds a block of type '%s'; make a key with 'warpguard keygen'", label);
}

/* At the end of the text it succeeds, and gives no key. */
static bool read_key(BIO *in, bool is_private, EVP_PKEY **key, struct error *err)
{
	char *label;
	char *headers;
	unsigned char *der;
	const unsigned char *cursor;
	long size;
	bool valid;

	*key = NULL;
	if (!PEM_read_bio(in, &label, &headers, &der, &size))
		return ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE ||
		       FAIL(err, "a key in it is damaged");
	cursor = der;
	valid = check_label(label, is_private, err);
	if (valid)
		*key = is_private ? d2i_AutoPrivateKey(NULL, &cursor, size) : d2i_PUBKEY(NULL, &cursor, size);
	OPENSSL_free(label);
	OPENSSL_free(headers);
	OPENSSL_clear_free(der, (size_t)size);
	if (!valid || (*key && EVP_PKEY_get_id(*key) == EVP_PKEY_ED25519))
		return valid;
	error_set(err, "a key in it is %s",
	          *key ? "not for Ed25519; make one with 'warpguard keygen'" : "damaged");
	EVP_PKEY_free(*key);
	return false;
}

bool pem_read(const char *path, bool is_private,
              bool (*take)(void *context, EVP_PKEY *key, struct error *err), void *context, struct error *err)
{
	char *text = malloc(FILE_LIMIT + 1);
	EVP_PKEY *key = NULL;
	BIO *in = NULL;
	size_t count = 0;
	size_t size = 0;
	bool valid;

	pem_start();
	valid = (text || FAIL_NO_MEMORY(err)) && read_text(path, text, &size, err) &&
	        ((in = BIO_new_mem_buf(text, (int)size)) || FAIL_NO_MEMORY(err));
	for (; valid && (valid = read_key(in, is_private, &key, err)) && key; count++)
		valid = take(context, key, err);
	if (valid && !count)
		valid = FAIL(err, "it holds no key in PEM form; make one with 'warpguard keygen'");
	if (!valid)
		error_add_context(err, "%s", path);
	ERR_clear_error();
	BIO_free(in);
	if (text)
		OPENSSL_cleanse(text, size);
	free(text);
	return valid;
}

static bool fill(int fd, bool is_private, EVP_PKEY *key)
{
	BIO *out = BIO_new_fd(fd, BIO_NOCLOSE);
	bool written = out && (is_private ? PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL)
	                                  : PEM_write_bio_PUBKEY(out, key));

	BIO_free(out);
	if (!is_private)
		(void)fchmod(fd, 0644);
	return written && fsync(fd) == 0;
}

/* Some file systems have no links, and some no such rename. */
static bool put_in_place(const char *temporary, const char *path)
{
	return link(temporary, path) == 0 ||
	       (errno != EEXIST && renameat2(AT_FDCWD, temporary, AT_FDCWD, path, RENAME_NOREPLACE) == 0);
}

bool pem_write(const char *path, bool is_private, EVP_PKEY *key, struct error *err)
{
	char *temporary;
	bool written;
	int cause;
	int fd;

	if (asprintf(&temporary, "%s.XXXXXX", path) < 0)
		return FAIL_NO_MEMORY(err);
	fd = mkostemp(temporary, O_CLOEXEC);
	written = fd >= 0 && fill(fd, is_private, key) && put_in_place(temporary, path);
	cause = errno;
	if (fd >= 0) {
		(void)close(fd);
		(void)unlink(temporary);
	}
	free(temporary);
	if (!written)
		error_set(err, "%s: %s", path,
		          cause == EEXIST ? "it is there already, and a key is never overwritten"
		                          : strerror(cause));
	errno = cause;
	return written;
}

struct public_key pem_public_key(const EVP_PKEY *key)
{
	struct public_key public_key = {0};
	size_t size = sizeof(public_key.bytes);

	(void)EVP_PKEY_get_raw_public_key(key, public_key.bytes, &size);
	return public_key;
}
