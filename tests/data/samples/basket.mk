SOURCES = basket.c \
          till.c
OBJECTS := $(SOURCES:.c=.o)

ifdef TRACE
  CFLAGS += -DTRACE
endif

# It's the default.
shop: $(OBJECTS)
	$(CC) -o $@ $^
	@case $$TERM in dumb) ;; *) echo done ;; esac

clean:
	rm -f shop \
	      $(OBJECTS)
