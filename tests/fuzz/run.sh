#!/usr/bin/env bash
# Fuzzes the parsers side by side, under AddressSanitizer and UndefinedBehaviorSanitizer.
# Findings and corpora stay in build-fuzz/.
# Usage: tests/fuzz/run.sh [SECONDS [pickle|safetensors|lists|classes|annotations|cvat|yolo|bmp|nifti|axes|parts|nnunet]...]
source "$(dirname "$0")/../../tools/common.sh"
seconds=${1:-600}
parsers=("${@:2}")
((${#parsers[@]})) || parsers=(pickle safetensors lists classes annotations cvat yolo bmp nifti axes parts nnunet)

tools/setup.sh build fuzz
targets=dyseg_program build test
mkdir -p build-fuzz
cd build-fuzz

# Only the parsers and what they write into are instrumented. They take the place of the library's own copies.
clang=$(command -v clang++-22 || command -v clang++)
sanitizers=("-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all)
printf '../%s.cpp\n' tests/fuzz/targets data/{datasets/{lists/list_file,lists/list_header,text_file,class_table},images/codecs/bmp} \
  data/images/{files/file_part,stacks/{nifti,nifti_header,tiff_axes}} \
  data/annotations/{annotation,regions,draw,pillow_rules,painting,formats/{json_formats,labelme,coco,label_studio,cvat,yolo}} \
  framework/{weights/{pickle,pdparams,safetensors,stored_array},shape,tensor,support/text,cpu/host_memory} |
  xargs -n 1 -P "$(nproc)" "$clang" -std=c++20 -O1 -gline-tables-only -w -DFMT_HEADER_ONLY "${sanitizers[@]}" \
    -I../build/include -isystem /usr/include/opencv4 -isystem /usr/include/nifti -c
"$clang" "${sanitizers[@]}" ./*.o -o fuzzer -L../build/lib -Wl,-rpath,"$PWD/../build/lib" \
  -ldyseg -lopencv_core -lopencv_imgproc -lpugixml -lstb -lcsv -lnettle -lnifti2 -lz

mkdir -p corpus/{pickle,safetensors,lists,classes,annotations,cvat,yolo,bmp,nifti,axes,parts,nnunet} root
touch root/{a,b,"a b"}
cp ../tests/framework/weights/fixtures/*.pdparams corpus/pickle/
cp ../tests/fuzz/seeds/*.json corpus/annotations/
cp ../tests/fuzz/seeds/*.xml corpus/cvat/
cp ../tests/fuzz/seeds/*.bmp corpus/bmp/
printf '0 0.1 0.1 0.9 0.2 0.5 0.8\n1,0.5,0.5,0.2,0.2\n' > corpus/yolo/plain
printf '# a\nsky:0,0,0::\nb:1,2,3::' > corpus/classes/colors
printf 'Value,Class\n0, a\n"1";"b"\n' > corpus/classes/numbers
printf '{"labels": {"background": 0, "1": "a", "ignore": 2}}' > corpus/nnunet/both
cp ../tests/fixtures/format_3/scan_0000.nii corpus/nifti/
gzip -c corpus/nifti/scan_0000.nii > corpus/nifti/packed
printf 'a.nii#slice=1:3#x=0:4#y=2#plane=coronal' > corpus/parts/all
printf 'ImageJ=1\nimages=12\nchannels=2\nslices=3\nframes=2\nunit=um\nspacing=2\n' > corpus/axes/imagej
printf '{"shape": [2, 3, 4, 5, 3], "axes": "TZYXS"}' > corpus/axes/tifffile
printf '<OME UUID="a"><Image><Pixels DimensionOrder="XYTZC" SizeC="1" SizeZ="2" SizeT="2" PhysicalSizeX="1">%s</Pixels></Image></OME>' \
  '<TiffData IFD="0" FirstZ="0" PlaneCount="2"><UUID>a</UUID></TiffData><TiffData IFD="2" FirstZ="1"/>' > corpus/axes/ome
printf 'a b\r\n"a b",b\n' > corpus/lists/plain
printf '\xff\xfea\0\t\0b\0' > corpus/lists/utf16
header='{"__metadata__":{"k":"v"},"w":{"dtype":"F16","shape":[1,2,1,2],"data_offsets":[0,8]}}'
printf '%b\0\0\0\0\0\0\0%s12345678' "\\x$(printf %x ${#header})" "$header" > corpus/safetensors/half

export OMP_NUM_THREADS=1
running=()
for parser in "${parsers[@]}"; do
  DYSEG_FUZZ=$parser ./fuzzer "corpus/$parser" -max_total_time="$seconds" -timeout=10 -malloc_limit_mb=200 \
    -artifact_prefix="$parser-" 2> "$parser.log" &
  running+=($!)
done
status=0
for i in "${!parsers[@]}"; do
  wait "${running[i]}" || status=1
  echo "${parsers[i]}: $(tail -1 "${parsers[i]}.log")"
done
exit "$status"
