# What `make wheel` has pip build: it only takes the files that were installed in TW_STAGE.
cmake_minimum_required(VERSION 3.25)
project(wheel LANGUAGES NONE)
install(DIRECTORY ${TW_STAGE}/ DESTINATION . USE_SOURCE_PERMISSIONS)
