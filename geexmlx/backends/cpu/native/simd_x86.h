/* Steps on 32 bytes or fewer, which the AVX2 and AVX-512 kernels share. */

INLINE __m128i load_16_bytes(const void *p) { return _mm_loadu_si128((const __m128i_u *)p); }

INLINE __m256i in_nibble_order(__m256i codes) {
    __m128i evens_first = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    codes = _mm256_shuffle_epi8(codes, _mm256_broadcastsi128_si256(evens_first));
    return _mm256_permute4x64_epi64(codes, 0xd8);
}

INLINE void add_pair_sums(int sums[2], __m256i codes) {
    __m256i pairs = _mm256_maddubs_epi16(_mm256_set1_epi8(1), codes);
    __m128i total =
        _mm_add_epi16(_mm256_castsi256_si128(pairs), _mm256_extracti128_si256(pairs, 1));
    total = _mm_add_epi16(total, _mm_srli_si128(total, 8));
    total = _mm_add_epi16(total, _mm_srli_si128(total, 4));
    sums[0] += (int16_t)_mm_extract_epi16(total, 0);
    sums[1] += (int16_t)_mm_extract_epi16(total, 1);
}
