<annotations><meta><task><labels><label><name>a</name></label></labels></task></meta>
<image name="a.png" subset="train" width="20" height="10">
<polygon label="a" points="1,1;9.5,2;4,8" z_order="1"/><polyline label="a" points="0,0;5,5"/><points label="a" points="3,3"/>
<box label="a" xtl="2" ytl="4" xbr="8" ybr="6" rotation="30"/><ellipse label="a" cx="5" cy="5" rx="4" ry="2"/>
<mask label="a" rle="1, 2, 3" left="1" top="2" width="3" height="2"/></image></annotations>
