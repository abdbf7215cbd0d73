/* The direct functions, not EVP: they cannot fail, allocate nothing and read no openssl.cnf, whose
 * providers a statically linked libcrypto could not load. */
#define OPENSSL_API_COMPAT 10101

#include "base/sha256.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

struct sha256 sha256_of(struct slice bytes)
{
	struct sha256 digest;
	SHA256_CTX context;

	(void)SHA256_Init(&context);
	(void)SHA256_Update(&context, bytes.data, bytes.size);
	(void)SHA256_Final(digest.bytes, &context);
	return digest;
}

void sha256_hex(const struct sha256 *digest, char hex[SHA256_HEX_SIZE])
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < SHA256_SIZE; i++) {
		hex[2 * i] = digits[digest->bytes[i] >> 4];
		hex[2 * i + 1] = digits[digest->bytes[i] & 15];
	}
	hex[SHA256_HEX_SIZE - 1] = '\0';
}

bool sha256_from_hex(const char *hex, struct sha256 *digest)
{
	if (strlen(hex) != SHA256_HEX_SIZE - 1)
		return false;
	for (size_t i = 0; i < SHA256_SIZE; i++) {
		int high = OPENSSL_hexchar2int((unsigned char)hex[2 * i]);
		int low = OPENSSL_hexchar2int((unsigned char)hex[2 * i + 1]);

		if (high < 0 || low < 0)
			return false;
		digest->bytes[i] = (uint8_t)(high << 4 | low);
	}
	return true;
}
