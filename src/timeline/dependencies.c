#include "timeline/dependencies.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool process_has_dependencies(const struct process *process, enum api api)
{
    char key[64];
    snprintf(key, sizeof key, "%s" DEPENDENCIES_KEY_ENDING, api_name(api));
    return property_find(process->properties, key);
}

enum queue_order queue_order_of(const struct queue *queue)
{
    const struct name *value = property_find(queue->properties, QUEUE_ORDER_KEY);
    for (enum queue_order order = 0; value && order < ORDER_COUNT; order++)
        if (strcmp(value->text, queue_order_name(order)) == 0)
            return order;
    return ORDER_IN_TURN;
}

struct measured_cost measured_cost_of(const struct timeline *timeline,
                                      const struct process *process, enum api api, enum cost cost)
{
    const double most_ns = 1e9;
    char key[64], *end;
    snprintf(key, sizeof key, COST_KEY_START "%s.%s", api_name(api), cost_name(cost));
    const struct name *value = timeline_property_for(timeline, process, key);
    snprintf(key, sizeof key, COST_KEY_START "%s", cost_name(cost));
    if (!value && !(value = timeline_property_for(timeline, process, key)))
        return (struct measured_cost){0};
    double ns = (double)strtoll(value->text, &end, 10), error_ns = (double)strtoll(end, NULL, 10);
    if (end == value->text || fabs(ns) > most_ns || error_ns < 0 || error_ns > most_ns)
        return (struct measured_cost){0};
    return (struct measured_cost){true, ns, error_ns};
}
