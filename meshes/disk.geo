// The disk of radius 3, in curved triangles.
SetFactory("OpenCASCADE");
Disk(1) = {0, 0, 0, 3};
Physical Surface("domain") = {1};
Mesh.MeshSizeMax = 0.25;
Mesh.ElementOrder = 2;
