#include "tracker/instances.h"

enum { MAX_ATTRIBUTES = 1024 };

struct scope *scope_new(struct instances *instances, const struct scope *parent,
                        const struct name *name, uint32_t name_id, uint32_t kind)
{
    struct scope_instance *instance =
        pool_take(&instances->scopes, &instances->arena, sizeof *instance);
    struct scope *scope = &instance->scope;
    scope->id = ++instances->scope_count;
    scope->depth = parent ? parent->depth + 1 : 1;
    scope->kind = kind < SCOPE_KIND_COUNT ? kind : SCOPE_USER;
    scope->name = name;
    scope->parent = scope_hold(parent);
    scope->original = NULL;
    scope->thread = NULL;
    scope->begin_ns = scope->end_ns = TIME_UNKNOWN;
    scope->path = NULL;
    scope->left_open = false;
    scope->attributes = NULL;
    instance->holders = 1;
    instance->name = name_id;
    instance->adopted_depth = 0;
    instance->sources = NULL;
    instance->shares_attributes = instance->withheld = false;
    return scope;
}

struct scope *scope_copy(struct instances *instances, const struct scope *parent,
                         const struct scope *original)
{
    struct scope *copy = scope_new(instances, parent, original->name,
                                   INSTANCE(scope, original)->name, original->kind);
    copy->original = scope_hold(original);
    return copy;
}

void attributes_release(struct instances *instances, struct attribute *attributes)
{
    while (attributes) {
        struct attribute *next = attributes->next;
        pool_give(&instances->attributes, attributes);
        attributes = next;
    }
}

bool attributes_set(struct instances *instances, struct attribute **attributes,
                    const struct attribute_instance *attribute)
{
    for (size_t count = 1; *attributes && INSTANCE(attribute, *attributes)->key != attribute->key;
         count++) {
        if (count == MAX_ATTRIBUTES)
            return false;
        attributes = &(*attributes)->next;
    }
    struct attribute *next = *attributes ? (*attributes)->next : NULL;
    if (!*attributes)
        *attributes = pool_take(&instances->attributes, &instances->arena, sizeof *attribute);
    *INSTANCE(attribute, *attributes) = *attribute;
    (*attributes)->next = next;
    return true;
}

void scope_free(struct instances *instances, const struct scope *scope)
{
    do {
        struct scope_instance *instance = INSTANCE(scope, scope);
        scope = scope->parent;
        if (instance->scope.attributes && !instance->shares_attributes)
            attributes_release(instances, instance->scope.attributes);
        scope_release(instances, instance->scope.original);
        pool_give(&instances->scopes, instance);
    } while (scope && !--INSTANCE(scope, scope)->holders);
}
