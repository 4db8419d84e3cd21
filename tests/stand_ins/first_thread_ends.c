/* A program that works on after its first thread has ended. It prints a line a second after that. */
#include <pthread.h>
#include <unistd.h>

static void *work(void *unused) {
  sleep(1);
  write(STDOUT_FILENO, "\n", 1);
  sleep(60);
  return unused;
}

int main(void) {
  pthread_t worker;
  pthread_create(&worker, NULL, work, NULL);
  pthread_exit(NULL);
}
