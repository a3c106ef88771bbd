subdir('base')
subdir('perfdata')
subdir('cli')
