/* Buffers are tiny in a fuzzer, whose small inputs would otherwise never reach the end of one. */
#ifndef GPUTAPE_BASE_ROOM_H
#define GPUTAPE_BASE_ROOM_H

#ifdef GPUTAPE_FUZZ
#define ROOM(usual, in_fuzzer) (in_fuzzer)
#else
#define ROOM(usual, in_fuzzer) (usual)
#endif

#endif
