#include "evidence/nonce.h"

#include <stdio.h>
#include <stdlib.h>

bool nonce_parse(const char *hex, struct nonce *nonce, struct error *err)
{
	size_t digits = strlen(hex);

	if (!digits)
		return FAIL(err, "--nonce is empty");
	if (strspn(hex, "0123456789abcdefABCDEF") != digits || digits % 2 || digits / 2 > NONCE_LIMIT)
		return FAIL(err, "--nonce takes 1 to %d bytes, as two hex digits each, not '%s'", NONCE_LIMIT,
		            hex);
	*nonce = (struct nonce){.size = digits / 2};
	for (size_t i = 0; i < nonce->size; i++)
		nonce->bytes[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
	return true;
}

void nonce_hex(const struct nonce *nonce, char hex[NONCE_HEX_SIZE])
{
	hex[0] = '\0';
	for (size_t i = 0; i < nonce->size; i++)
		(void)snprintf(hex + 2 * i, 3, "%02x", nonce->bytes[i]);
}
