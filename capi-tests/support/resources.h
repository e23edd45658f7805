/* What the runner calls when a test ends. */
#ifndef RESOURCES_H
#define RESOURCES_H

void release_resources(void);
void remove_temp_folder(void);

#endif
