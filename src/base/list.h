/* A list whose links lie inside its items. A zeroed list is empty. */
#ifndef GPUTAPE_BASE_LIST_H
#define GPUTAPE_BASE_LIST_H

#include <stddef.h>

struct link {
    struct link *previous, *next;
};

struct list {
    struct link *first, *last;
    size_t count;
};

static inline void list_append(struct list *list, struct link *link)
{
    *link = (struct link){list->last, NULL};
    *(list->last ? &list->last->next : &list->first) = link;
    list->last = link;
    list->count++;
}

/* Before `later`, or with NULL at the end. */
static inline void list_insert(struct list *list, struct link *link, struct link *later)
{
    *link = (struct link){later ? later->previous : list->last, later};
    *(link->previous ? &link->previous->next : &list->first) = link;
    *(later ? &later->previous : &list->last) = link;
    list->count++;
}

static inline void list_remove(struct list *list, struct link *link)
{
    *(link->previous ? &link->previous->next : &list->first) = link->next;
    *(link->next ? &link->next->previous : &list->last) = link->previous;
    list->count--;
}

static inline void *list_item(const struct link *link, size_t offset)
{
    return link ? (char *)link - offset : NULL;
}

/* For items whose link is named `link`. The loop may remove the item that it is at. */
#define LIST_EACH(type, item, list)                                                                \
    for (type *item = list_item((list)->first, offsetof(type, link)), *item##_next;                \
         (item) && (item##_next = list_item((item)->link.next, offsetof(type, link)), 1);          \
         (item) = item##_next)

#endif
